#include "ferry/runtime/program/steps/kernel_thunk.h"

#include <utility>

#include "absl/container/inlined_vector.h"
#include "ferry/runtime/device/stream.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {

KernelThunk::KernelThunk(std::string name, std::vector<KernelLaunch> launches, BufferUses arguments)
    : Thunk(std::move(name)), launches_(std::move(launches)), arguments_(std::move(arguments)) {}

absl::Status KernelThunk::Validate(const Program& program) const {
  for (const auto& [kernel, dimensions] : launches_) {
    if (dimensions.blocks < 1 || dimensions.threads < 1) {
      return absl::InvalidArgumentError(Cat("the launch of ", kernel, " is empty"));
    }
  }
  return Thunk::Validate(program);
}

std::string KernelThunk::Describe() const {
  std::string text = "kernel";
  for (const auto& [kernel, dimensions] : launches_) {
    Append(text, " ", kernel, " <<<", dimensions.blocks, ", ", dimensions.threads, ">>>");
  }
  return text;
}

absl::Status KernelThunk::Enqueue(const ThunkContext& context) const {
  absl::InlinedVector<void*, 64> addresses(arguments_.size());
  absl::InlinedVector<void*, 64> pointers(arguments_.size());
  for (size_t i = 0; i < arguments_.size(); ++i) {
    addresses[i] = context[arguments_[i].slice].data;
    pointers[i] = static_cast<void*>(&addresses[i]);
  }
  for (const auto& [kernel, dimensions] : launches_) {
    FERRY_RETURN_IF_ERROR(context.stream.Launch(context.run.kernel(kernel), dimensions, pointers));
  }
  return absl::OkStatus();
}

bool KernelThunk::ToData(StepData& data) const {
  return data.Set(KernelStep{launches_, arguments_});
}

std::unique_ptr<Thunk> KernelStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<KernelThunk>(frame.name, launches, arguments);
}

}  // namespace ferry
