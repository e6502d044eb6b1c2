// The C interface's custom calls.

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "ferry/api/c/conversions.h"
#include "ferry/runtime/device/custom_call_registry.h"
#include "ferry/runtime/device/on_host.h"
#include "ferry/runtime/execution/run_queue.h"

namespace ferry {
namespace {

absl::Status CallHostFunction(FerryHostFunction function, void* user, const CustomCall& call) {
  const auto memories = [](const std::vector<CustomCall::Array>& arrays) {
    std::vector<DeviceMemory> all(arrays.size());
    std::ranges::transform(arrays, all.begin(), &CustomCall::Array::memory);
    return all;
  };
  const auto describe = [](const std::vector<CustomCall::Array>& arrays,
                           absl::Span<void* const> addresses) {
    std::vector<FerryHostArray> all;
    all.reserve(arrays.size());
    for (const auto& [shape, memory] : arrays) {
      all.push_back({ShapeToC(shape), addresses[all.size()], static_cast<size_t>(memory.size)});
    }
    return all;
  };
  const auto work = [&](absl::Span<void* const> inputs, absl::Span<void* const> outputs) {
    const std::string config(call.config);
    const std::vector<FerryHostArray> operands = describe(call.operands, inputs);
    const std::vector<FerryHostArray> results = describe(call.results, outputs);
    const FerryHostCall described = {sizeof(described), config.c_str(), operands.data(),
                                     operands.size(),   results.data(), results.size()};
    const RunQueue::Reentry may_run_programs;
    const std::unique_ptr<FerryError> error(function(user, &described));
    return error ? absl::Status(error->code, error->message) : absl::OkStatus();
  };
  return RunOnHostNow(call.stream, memories(call.operands), memories(call.results), work);
}

}  // namespace

extern "C" FerryError* ferry_register_host_function(const char* target, FerryHostFunction function,
                                                    void* user) {
  return Guard(target && function, [&]() -> absl::Status {
    for (const Platform it : kPlatforms) {
      FERRY_RETURN_IF_ERROR(
          RegisterCustomCall(target, it, std::bind_front(CallHostFunction, function, user)));
    }
    return absl::OkStatus();
  });
}

}  // namespace ferry
