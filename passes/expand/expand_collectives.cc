#include "ferry/passes/expand/expand_collectives.h"

#include "ferry/ir/collectives.h"
#include "ferry/passes/expand/expansion.h"

namespace ferry {

absl::StatusOr<bool> ExpandCollectives(Module& module) {
  return ExpandEach(module, [](Builder& builder, Instruction& op) -> Instruction* {
    if (!op.Has(kCollective)) return nullptr;
    if (PassesOperandsOn(op)) return builder.Nest(op.shape(), op.operands());
    Instructions zeros;
    for (const Shape& leaf : op.shape().Leaves()) zeros.push_back(builder.Splat(leaf, 0));
    return builder.Nest(op.shape(), zeros);
  });
}

}  // namespace ferry
