#include "ferry/runtime/program/steps/lapack_thunk.h"

#include <algorithm>
#include <utility>

#include "ferry/runtime/library/lapack_library.h"
#include "ferry/runtime/program/steps/steps.h"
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
    return LapackLibrary::For(device, step_.call).prepare(device, step_.call);
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    const auto resolve = [&](const std::vector<Slice>& slices) {
      std::vector<DeviceMemory> memories;
      memories.reserve(slices.size());
      for (const Slice& slice : slices) memories.push_back(context[slice]);
      return memories;
    };
    return LapackLibrary::For(context.stream.device(), step_.call)
        .run(context.stream, step_.call, resolve(step_.operands), resolve(step_.results));
  }

  bool ToData(StepData& data) const override { return data.Set(step_); }

 private:
  LapackStep step_;
};

}  // namespace

std::unique_ptr<Thunk> MakeLapackThunk(std::string name, const LapackDescriptor& call,
                                       std::vector<Slice> operands, std::vector<Slice> results) {
  return std::make_unique<LapackThunk>(std::move(name),
                                       LapackStep{call, std::move(operands), std::move(results)});
}

std::unique_ptr<Thunk> LapackStep::ToThunk(const StepFrame& frame) const {
  return MakeLapackThunk(frame.name, call, operands, results);
}

}  // namespace ferry
