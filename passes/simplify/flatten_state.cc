#include "ferry/passes/simplify/flatten_state.h"

#include <algorithm>
#include <utility>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/flat_state.h"

namespace ferry {
namespace {

Instruction* PackLeaves(Instruction* value) {
  Builder b(value);
  return b.Tuple(b.Leaves(value));
}

bool FlattenOperand(Instruction& user, int64_t i) {
  Instruction* operand = user.operand(i);
  if (IsPackedFlat(*operand) && std::ranges::count(user.operands(), operand) == 1) return false;
  user.SetOperand(i, PackLeaves(operand));
  return true;
}

bool FlattenRoot(Computation& computation) {
  if (IsPackedFlat(*computation.root())) return false;
  computation.set_root(PackLeaves(computation.root()));
  return true;
}

// Makes `value` the tuple of its leaves, and nests them again for its users.
bool FlattenResult(Instruction& value) {
  if (IsReadFlat(value)) return false;
  const Instructions users = value.users();
  const Shape nested = std::exchange(value.mutable_shape(), Shape::Tuple(value.shape().Leaves()));
  Builder b(&value);
  Instruction* as_before = b.Nest(nested, b.Leaves(&value));
  for (Instruction* user : users) user->ReplaceOperand(&value, as_before);
  if (value.is_root()) value.parent()->set_root(as_before);
  return true;
}

bool FlattenLoop(Instruction& loop) {
  bool changed = FlattenOperand(loop, 0);
  changed |= FlattenResult(*loop.while_condition()->parameter(0));
  changed |= FlattenResult(*loop.while_body()->parameter(0));
  changed |= FlattenRoot(*loop.while_body());
  return FlattenResult(loop) || changed;
}

bool FlattenConditional(Instruction& conditional) {
  bool changed = false;
  for (int64_t i = 0; i < conditional.callees().size(); ++i) {
    changed |= FlattenOperand(conditional, i + 1);
    changed |= FlattenResult(*conditional.callee(i)->parameter(0));
    changed |= FlattenRoot(*conditional.callee(i));
  }
  return FlattenResult(conditional) || changed;
}

bool FlattenBarrier(Instruction& barrier) {
  if (!barrier.shape().is_tuple()) return false;
  const bool changed = FlattenOperand(barrier, 0);
  return FlattenResult(barrier) || changed;
}

}  // namespace

absl::StatusOr<bool> FlattenState(Module& module) {
  bool changed = false;
  for (Instruction* instruction : module.PostOrder()) {
    if (instruction->Is(Opcode::kWhile)) changed |= FlattenLoop(*instruction);
    if (instruction->Is(Opcode::kConditional)) changed |= FlattenConditional(*instruction);
    if (instruction->Is(Opcode::kOptBarrier)) changed |= FlattenBarrier(*instruction);
  }
  return changed;
}

}  // namespace ferry
