#pragma once

#include "ferry/passes/analysis/layer_stacks.h"

namespace ferry {

// The value that the stack's layers are widened from, if they are, as a gradient is by the
// transpose of a weight's cast. Else null.
Instruction* NarrowSource(const LayerStacks::Stack& stack);

// Has the loop stack that value instead, and widens the whole after it, where fusion takes it in.
void NarrowStack(const LayerStacks& stacks, const LayerStacks::Stack& stack);

}  // namespace ferry
