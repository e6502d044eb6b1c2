#include "ferry/ir/call_trees.h"

#include <algorithm>

namespace ferry {
namespace {

// Whether running it once can stand for running it twice, leaving its callees aside.
bool IsPlain(const Instruction& instruction) {
  return !instruction.Is(Opcode::kCustomCall) && !instruction.Is(Opcode::kOptBarrier) &&
         !instruction.Is(Opcode::kAsyncStart) && !instruction.is_host_compute() &&
         instruction.control_predecessors().empty() && instruction.control_successors().empty() &&
         !instruction.shape().is_token() && !instruction.Has(kHasEffect);
}

}  // namespace

CallTrees::CallTrees(const Module& module) {
  absl::flat_hash_set<const Computation*> pure;
  const auto is_pure = [&](const Instruction* it) {
    return IsPlain(*it) &&
           std::ranges::all_of(it->callees(), [&](auto* callee) { return pure.contains(callee); });
  };
  for (const Computation* computation : module.computations()) {
    const Instructions all = computation->instructions();
    if (!std::ranges::all_of(all, is_pure)) continue;
    pure.insert(computation);
    if (std::ranges::count(all, Opcode::kCall, &Instruction::opcode) > 0)
      trees_.insert(computation);
  }
}

bool CallTrees::IsTreeCall(const Instruction& instruction) const {
  return instruction.Is(Opcode::kCall) && instruction.callees().size() == 1 &&
         trees_.contains(instruction.callee()) && IsPlain(instruction);
}

}  // namespace ferry
