#include "ferry/passes/expand/drop_token_operands.h"

namespace ferry {

absl::StatusOr<bool> DropTokenOperands(Module& module) {
  bool changed = false;
  for (Instruction* op : module.PostOrder()) {
    if (op->Is(Opcode::kAddDependency)) {
      op->parent()->Replace(op, op->operand(0));
      changed = true;
    } else if (op->Is(Opcode::kAfterAll) && op->operand_count() > 0) {
      op->SetOperands({});
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
