#include "ferry/passes/simplify/simplify_loops.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/rewriting/loop_building.h"
#include "ferry/passes/rewriting/substitution.h"

namespace ferry {
namespace {

// Enough for a banded attention mask, and little beside the memory traffic that it saves.
constexpr int kMaxSunkInstructions = 24;

// Whether `value` follows cheaply from constants and iotas, within `budget` instructions.
bool IsGenerated(const Instruction& value, int& budget) {
  if (--budget < 0 || !IsOnDevice(value)) return false;
  if (value.Is(Opcode::kConstant) || value.Is(Opcode::kIota)) return true;
  const bool cheap = (value.Has(kElementwise) && !value.Has(kExpensive)) ||
                     value.Is(Opcode::kBroadcast) || value.Is(Opcode::kReshape);
  return cheap && std::ranges::all_of(value.operands(), [&](const Instruction* operand) {
           return IsGenerated(*operand, budget);
         });
}

Instruction* CloneTree(const Instruction& value, Computation& into) {
  Instructions operands;
  for (const Instruction* operand : value.operands()) operands.push_back(CloneTree(*operand, into));
  return into.AddClone(value, operands);
}

// For each slot, the reads of `tuple` that serve more than to hand that slot on.
std::vector<Instructions> ReadsBySlot(const Instruction& tuple, const Instruction* next_state) {
  std::vector<Instructions> reads(tuple.shape().elements().size());
  for (Instruction* read : tuple.users()) {
    if (read->is_root() || read->users().size() > std::ranges::count(read->users(), next_state)) {
      reads[read->tuple_index()].push_back(read);
    }
  }
  return reads;
}

// Of a broadcast that is not generated, only the small operand needs to be carried.
bool SinkInvariant(Instruction& loop, int64_t slot, const Instructions& reads) {
  const Instruction& value = *loop.operand(0)->operand(slot);
  int budget = kMaxSunkInstructions;
  const bool generated = IsGenerated(value, budget);
  if (reads.empty() || (!generated && !IsOnDevice(value, Opcode::kBroadcast))) return false;
  const int64_t operand_slot = generated ? slot : AppendInvariantSlot(loop, value.operand(0));
  Instruction* next_state = loop.while_body()->root();
  Instruction* handed_on = next_state->operand(slot);
  for (Instruction* read : reads) {
    Computation& inside = *read->parent();
    read->ReplaceAllUsesWith(
        generated ? CloneTree(value, inside)
                  : inside.AddClone(
                        value, {Builder(read).GetTupleElement(inside.parameter(0), operand_slot)}));
  }
  next_state->SetOperand(slot, handed_on);
  return true;
}

bool SimplifyInvariants(Instruction& loop) {
  const Computation& body = *loop.while_body();
  const std::vector<Instructions> results = ReadsBySlot(loop, nullptr);
  const std::vector<Instructions> in_body = ReadsBySlot(*body.parameter(0), body.root());
  std::vector<Instructions> inside = ReadsBySlot(*loop.while_condition()->parameter(0), nullptr);
  bool changed = false;
  for (int64_t slot = 0; slot < results.size(); ++slot) {
    if (!IsInvariantSlot(loop, slot)) continue;
    for (Instruction* read : results[slot]) {
      loop.parent()->Replace(read, loop.operand(0)->operand(slot));
      changed = true;
    }
    inside[slot].insert(inside[slot].end(), in_body[slot].begin(), in_body[slot].end());
    changed |= SinkInvariant(loop, slot, inside[slot]);
  }
  return changed;
}

bool SkipOverwrittenFills(Instruction& loop) {
  bool changed = false;
  Instruction* init = loop.operand(0);
  for (int64_t slot = 0; slot < init->operand_count(); ++slot) {
    const Instruction* fill = init->operand(slot);
    if (!IsOnDevice(*fill, Opcode::kBroadcast) || !OverwritesSlot(loop, slot)) continue;
    Builder b(fill);
    init->SetOperand(slot, Uninitialized(b, fill->shape()));
    changed = true;
  }
  return changed;
}

// What takes the place of control flow whose path is known and has no repetition; else null.
Instruction* InlineKnownPath(const Instruction& control) {
  if (control.Is(Opcode::kWhile)) {
    const std::optional<int64_t> trips = TripCount(control);
    if (!trips.has_value() || *trips > 1 ||
        std::ranges::any_of(control.while_condition()->instructions(),
                            &Instruction::HasSideEffect)) {
      return nullptr;
    }
    return *trips == 0 ? control.operand(0)
                       : InlineBefore(control, *control.while_body(), control.operands());
  }
  const Instruction& selector = *control.operand(0);
  if (!selector.Is(Opcode::kConstant)) return nullptr;
  const int64_t last = std::ssize(control.callees()) - 1;
  int64_t branch = selector.literal().GetInteger(0);
  if (selector.shape().type() == ElementType::kPred) branch = branch != 0 ? 0 : 1;
  if (branch < 0 || branch > last) branch = last;
  return InlineBefore(control, *control.callee(branch), {control.operand(branch + 1)});
}

}  // namespace

absl::StatusOr<bool> SimplifyLoops(Module& module) {
  bool changed = false;
  Instructions controls = FlatControlFlow(module);
  std::erase_if(controls, [](const Instruction* control) { return control->is_host_compute(); });
  // Outermost first, so that an invariant sinks through a whole nest.
  for (Instruction* loop : controls) {
    if (!loop->Is(Opcode::kWhile)) continue;
    changed |= SimplifyInvariants(*loop);
    changed |= SkipOverwrittenFills(*loop);
  }
  // Innermost first, since inlining a computation copies the control flow in it.
  std::ranges::reverse(controls);
  for (Instruction* control : controls) {
    Instruction* results = InlineKnownPath(*control);
    if (results == nullptr) continue;
    Computation& parent = *control->parent();
    for (Instruction* read : Instructions(control->users())) {
      parent.Replace(read, results->operand(read->tuple_index()));
    }
    parent.Remove(control);
    changed = true;
  }
  return module.RemoveUnreachableComputations() || changed;
}

}  // namespace ferry
