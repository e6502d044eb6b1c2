#include "ferry/ir/custom_calls.h"

#include <algorithm>
#include <array>

#include "ferry/ir/diagnostics.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr auto kAnnotations = std::to_array<std::string_view>(
    {kAnnotatePlacement, kMoveToHost, kMoveToDevice, "PinToDevice", "PinToDeviceSram", "Sharding",
     "SPMDFullToShardShape", "SPMDShardToFullShape", "LayoutConstraint",
     "xla.sdy.FuncResultSharding", "xla.sdy.PropagationBarrier", "xla.sdy.GlobalToLocalShape",
     "xla.sdy.LocalToGlobalShape"});

}  // namespace

bool IsAnnotation(const Instruction& op) {
  return std::ranges::any_of(kAnnotations, [&](auto target) { return op.IsCustomCall(target); }) &&
         op.operand_count() == 1 && SameIgnoringLayout(op.shape(), op.operand(0)->shape());
}

absl::Status CheckBuiltInCustomCall(const Instruction& call) {
  if (IsAnnotation(call) || call.IsCustomCall(kAllocateBuffer) || call.IsCustomCall(kHostExecute)) {
    return absl::OkStatus();
  }
  return ErrorAt(call,
                 Cat("unknown custom call \"", call.attrs<CustomCallAttrs>().target,
                     "\": Ferry has no implementation of it for these operands"),
                 absl::StatusCode::kUnimplemented);
}

}  // namespace ferry
