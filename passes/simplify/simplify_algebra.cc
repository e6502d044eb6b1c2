#include "ferry/passes/simplify/simplify_algebra.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

// In order of precedence.
constexpr Rule* kRules[] = {SimplifyRearrangement, SimplifySlicing,    SimplifyReduction,
                            SimplifyScatter,       SimplifyArithmetic, ShrinkElementwise};

Instruction* ApplyFirstRule(Instruction& instruction) {
  if (!instruction.shape().is_array() || instruction.Is(Opcode::kGetTupleElement) ||
      !IsOnDevice(instruction) || HasEmptyArray(instruction)) {
    return nullptr;
  }
  Builder b(&instruction);
  for (Rule* rule : kRules) {
    if (Instruction* replacement = rule(instruction, b)) return replacement;
  }
  return nullptr;
}

// Operands are settled before their users, also those that a rule has just made, so one walk
// reaches the fixed point.
bool SimplifyComputation(Computation& computation) {
  bool changed = false;
  absl::flat_hash_set<const Instruction*> settled;
  Instructions pending = computation.PostOrder();
  std::ranges::reverse(pending);
  while (!pending.empty()) {
    Instruction* next = pending.back();
    if (next->removed() || settled.contains(next)) {
      pending.pop_back();
      continue;
    }
    for (Instruction* operand : next->operands()) {
      if (!settled.contains(operand)) pending.push_back(operand);
    }
    if (pending.back() != next) continue;
    Instruction* replacement = ApplyFirstRule(*next);
    if (replacement == nullptr) {
      settled.insert(next);
      continue;
    }
    computation.Replace(next, replacement);
    pending.push_back(replacement);
    changed = true;
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> SimplifyAlgebra(Module& module) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    changed |= SimplifyComputation(*computation);
  }
  return changed;
}

}  // namespace ferry
