// Putting one value in place of another, while keeping what the graph's edges do not show: the
// layout that a bitcast reads, and the order of side effects.
#pragma once

#include "ferry/ir/computation.h"

namespace ferry {

// Replaces `value` by `source`, which holds the same elements, perhaps in another layout.
void Substitute(Instruction* value, Instruction* source);

// Clones `callee` on `arguments` where `caller` runs, and returns the clone of its root.
Instruction* InlineBefore(const Instruction& caller, Computation& callee,
                          InstructionSpan arguments);

}  // namespace ferry
