#include "ferry/passes/rewriting/substitution.h"

#include <algorithm>

#include "ferry/ir/builder.h"

namespace ferry {
namespace {

// Gives the bitcasts of `value` a copy in its layout, if `source` would bring them another.
void KeepBitcastLayout(Instruction* value, const Instruction& source) {
  if (value->shape().layout().minor_to_major == source.shape().layout().minor_to_major) return;
  for (Instruction* user : Instructions(value->users())) {
    if (!user->Is(Opcode::kBitcast)) continue;
    user->SetOperand(0, Builder(value).Copy(value, source.shape().space()));
  }
}

}  // namespace

void Substitute(Instruction* value, Instruction* source) {
  KeepBitcastLayout(value, *source);
  value->parent()->Replace(value, source);
}

Instruction* InlineBefore(const Instruction& caller, Computation& callee,
                          InstructionSpan arguments) {
  for (Instruction* parameter : callee.parameters()) {
    KeepBitcastLayout(parameter, *arguments[parameter->parameter_number()]);
  }
  Computation& parent = *caller.parent();
  const int64_t first_clone = parent.instruction_count();
  Instruction* result = parent.AddInlined(callee, arguments);
  // Side effects run in the order of the list, in which the clones have come last.
  if (std::ranges::any_of(callee.instructions(), &Instruction::HasSideEffect)) {
    Instructions order = parent.instructions();
    std::rotate(std::ranges::find(order, &caller), order.begin() + first_clone, order.end());
    parent.SetOrder(order);
  }
  return result;
}

}  // namespace ferry
