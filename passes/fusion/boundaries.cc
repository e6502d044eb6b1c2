#include "ferry/passes/fusion/boundaries.h"

#include <algorithm>

#include "ferry/ir/integer_ops.h"
#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/analysis/kernels/kernel_analysis.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

bool IsDeviceArray(const Shape& shape) { return shape.is_array() && !shape.on_host(); }

bool HasDynamicStarts(const Instruction& instruction) {
  return instruction.Is(Opcode::kDynamicSlice) || instruction.Is(Opcode::kDynamicUpdateSlice);
}

bool ComputesOnDevice(const Instruction& instruction) {
  return HasIndexedForm(instruction) && !instruction.is_host_compute() &&
         !HasControlEdges(instruction) && IsDeviceArray(ArrayShape(instruction)) &&
         ElementCount(instruction) > 0 &&
         std::ranges::all_of(instruction.operands(), [](const Instruction* operand) {
           return IsDeviceArray(operand->shape());
         });
}

// A variadic reduction is fused together with the instructions that take it apart.
bool IsOnlyTakenApart(const Instruction& tuple) {
  return !tuple.is_root() && std::ranges::all_of(tuple.users(), [](const Instruction* user) {
    return user->Is(Opcode::kGetTupleElement) && !HasControlEdges(*user);
  });
}

// Whether `next`, the new value of a slot, is its old value plus or minus something.
bool Advances(const Instruction& next, int64_t slot) {
  return (next.Is(Opcode::kAdd) || next.Is(Opcode::kSubtract)) &&
         std::ranges::any_of(next.operands(), [slot](const Instruction* operand) {
           return StateSlot(*operand) == slot;
         });
}

// The launching thread cannot know such an index, so its slice will need a kernel in any case.
bool FollowsFromArray(const Instruction& index) {
  std::vector<const Instruction*> pending = {&index};
  absl::flat_hash_set<const Instruction*> seen;
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (next->Is(Opcode::kGetTupleElement) || !seen.insert(next).second) continue;
    if (next->shape().is_array() && next->shape().element_count() > 1) return true;
    pending.insert(pending.end(), next->operands().begin(), next->operands().end());
  }
  return false;
}

}  // namespace

FusionBoundaries::FusionBoundaries(const Module& module) {
  std::vector<Computation*> callers_first = module.ControlFlowComputations();
  std::ranges::reverse(callers_first);
  for (const Computation* computation : callers_first) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (instruction->Is(Opcode::kWhile)) {
        loop_state_.insert(instruction->while_body()->parameter(0));
      } else if ((instruction->Is(Opcode::kGetTupleElement) ||
                  instruction->Is(Opcode::kDynamicUpdateSlice)) &&
                 loop_state_.contains(instruction->operand(0))) {
        loop_state_.insert(instruction);
      }
      MarkLaunchScalarsOf(*instruction);
    }
  }
}

bool FusionBoundaries::IsFusible(const Instruction& instruction) const {
  const Instruction& source =
      instruction.Is(Opcode::kGetTupleElement) ? *instruction.operand(0) : instruction;
  if (source.shape().is_tuple()) return ComputesOnDevice(source) && IsOnlyTakenApart(source);
  return ComputesOnDevice(instruction) && !IsScanSlice(instruction);
}

bool FusionBoundaries::IsScanSlice(const Instruction& instruction) const {
  if (!HasDynamicStarts(instruction)) return false;
  const Dims& whole = instruction.operand(0)->shape().dims();
  const Dims& part = BoxSizes(instruction);
  return loop_state_.contains(instruction.operand(0)) && !whole.empty() &&
         std::equal(whole.begin() + 1, whole.end(), part.begin() + 1) &&
         (part == whole || !FollowsFromArray(*StartOperands(instruction)[0]));
}

void FusionBoundaries::MarkLaunchScalarsOf(const Instruction& instruction) {
  if (instruction.Is(Opcode::kWhile)) {
    MarkLoopControl(instruction);
  } else if (instruction.Is(Opcode::kConditional)) {
    MarkLaunchScalar(instruction.operand(0));
  } else if (HasDynamicStarts(instruction) && !IsFusible(instruction)) {
    for (const Instruction* start : StartOperands(instruction)) MarkLaunchScalar(start);
  }
}

void FusionBoundaries::MarkLoopControl(const Instruction& loop) {
  MarkLaunchScalar(loop.while_condition()->root());
  const Instruction& first = *loop.operand(0);
  const Instruction& next = *loop.while_body()->root();
  if (!next.Is(Opcode::kTuple)) return MarkLaunchScalar(&next);
  const auto mark_slot = [&](int64_t slot) {
    MarkLaunchScalar(next.operand(slot));
    if (first.Is(Opcode::kTuple)) MarkLaunchScalar(first.operand(slot));
  };
  for (int64_t slot = 0; slot < next.operand_count(); ++slot) {
    if (Advances(*next.operand(slot), slot)) mark_slot(slot);
  }
  for (const Instruction* read : loop.while_condition()->parameter(0)->users()) {
    if (read->Is(Opcode::kGetTupleElement) && !read->users().empty()) {
      mark_slot(read->tuple_index());
    }
  }
}

void FusionBoundaries::MarkLaunchScalar(const Instruction* value) {
  std::vector<const Instruction*> pending = {value};
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (IsIntegerOperation(next->opcode()) && IsIntegerScalar(next->shape()) &&
        std::ranges::all_of(next->operands(), IsIntegerScalar, &Instruction::shape) &&
        launch_scalars_.insert(next).second) {
      pending.insert(pending.end(), next->operands().begin(), next->operands().end());
    }
  }
}

}  // namespace ferry
