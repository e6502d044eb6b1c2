#include "ferry/passes/expand/expand_map.h"

#include "ferry/passes/expand/expansion.h"

namespace ferry {

absl::StatusOr<bool> ExpandMap(Module& module) {
  return ExpandEach(module, [](Builder& builder, Instruction& op) {
    return op.Is(Opcode::kMap) ? ApplyToArrays(builder, *op.callee(), op.operands())[0] : nullptr;
  });
}

}  // namespace ferry
