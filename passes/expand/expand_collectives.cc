#include "ferry/passes/expand/expand_collectives.h"

#include "ferry/ir/collectives.h"
#include "ferry/passes/expand/expansion.h"

namespace ferry {

absl::StatusOr<bool> ExpandCollectives(Module& module) {
  return ExpandEach(module, [](Builder& builder, Instruction& op) -> Instruction* {
    if (!op.Has(kCollective)) return nullptr;
    return PassesOperandsOn(op) ? builder.Nest(op.shape(), op.operands())
                                : builder.Zeros(op.shape());
  });
}

}  // namespace ferry
