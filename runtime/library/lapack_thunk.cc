#include "ferry/runtime/library/lapack_thunk.h"

#include <algorithm>
#include <utility>

#include "ferry/runtime/cuda/cuda_lapack.h"
#include "ferry/runtime/host/host_lapack.h"
#include "ferry/runtime/host/openblas.h"
#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/on_host.h"
#include "ferry/runtime/program/steps.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

class LapackThunk final : public Thunk {
 public:
  LapackThunk(std::string name, LapackStep step) : Thunk(std::move(name)), step_(std::move(step)) {}

  BufferUses Uses() const override {
    BufferUses uses;
    for (const Slice& operand : step_.operands) uses.push_back(Reads(operand));
    for (const Slice& result : step_.results) uses.push_back(Writes(result));
    return uses;
  }

  absl::Status Validate(const Program& program) const override {
    const LapackSignature signature = SignatureOf(step_.call);
    const auto holds = [&](const Slice& slice, const Shape& member) {
      return slice.size == step_.call.batch * member.byte_size();
    };
    const auto is_shared = [&](const std::pair<int64_t, int64_t>& pair) {
      const Slice& operand = step_.operands[pair.first];
      return operand.size == 0 || operand == step_.results[pair.second];
    };
    if (!std::ranges::equal(step_.operands, signature.operands, holds) ||
        !std::ranges::equal(step_.results, signature.results, holds) ||
        !std::ranges::all_of(signature.in_place, is_shared)) {
      return absl::InvalidArgumentError("its slices do not suit the routine");
    }
    return Thunk::Validate(program);
  }

  std::string Describe() const override {
    const LapackDescriptor& call = step_.call;
    return Cat("lapack ", LapackName(call.routine, IsComplex(call.type)), " ", Spelling(call.type),
               " m=", call.m, " n=", call.n, " batch=", call.batch);
  }

  absl::Status Initialize(Device& device) const override {
    if (UsesCusolver(device)) return PrepareCusolver(device);
    FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(step_.call.type));
    return OpenBlas::Lapack(step_.call.routine, type).status();
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    const auto resolve = [&](const std::vector<Slice>& slices) {
      std::vector<DeviceMemory> memories;
      memories.reserve(slices.size());
      for (const Slice& slice : slices) memories.push_back(context[slice]);
      return memories;
    };
    const std::vector<DeviceMemory> operands = resolve(step_.operands);
    const std::vector<DeviceMemory> results = resolve(step_.results);
    if (UsesCusolver(context.stream.device())) {
      return RunCusolver(context.stream, step_.call, operands, results);
    }
    const auto run = std::bind_front(RunLapackOnCpu, step_.call);
    if (!IsCpu(context.stream.device().description().platform)) {
      return RunOnHostNow(context.stream, operands, results, run);
    }
    return context.stream.RunOnCpu(
        [run, in = AddressesOf(operands), out = AddressesOf(results)] { return run(in, out); });
  }

  bool ToData(StepData& data) const override { return data.Set(step_); }

 private:
  bool UsesCusolver(const Device& device) const {
    return device.description().platform == Platform::kCuda && CusolverTakes(step_.call);
  }

  static std::vector<void*> AddressesOf(const std::vector<DeviceMemory>& memories) {
    std::vector<void*> addresses(memories.size());
    std::ranges::transform(memories, addresses.begin(), &DeviceMemory::data);
    return addresses;
  }

  LapackStep step_;
};

}  // namespace

std::unique_ptr<Thunk> MakeLapackThunk(std::string name, const LapackDescriptor& call,
                                       std::vector<Slice> operands, std::vector<Slice> results) {
  return std::make_unique<LapackThunk>(std::move(name),
                                       LapackStep{call, std::move(operands), std::move(results)});
}

}  // namespace ferry
