// What an instruction has to wait for, by way of operands and control edges.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "ferry/ir/instruction.h"

namespace ferry {

inline bool HasControlEdges(const Instruction& instruction) {
  return !instruction.control_predecessors().empty() || !instruction.control_successors().empty();
}

// Whether one of `starts`, or anything that they wait for, `matches`.
bool ReachesBack(std::vector<const Instruction*> starts,
                 absl::FunctionRef<bool(const Instruction*)> matches);

// Whether `later` waits for `earlier`, of the same computation.
bool Precedes(const Instruction& earlier, const Instruction& later);

}  // namespace ferry
