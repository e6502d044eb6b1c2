#pragma once

#include "ferry/ir/module.h"

namespace ferry {

// Replaces with an AllocateBuffer each of `fills`, the host broadcasts of a placed module, whose
// elements are all provably written before they are read.
void DropUnreadFills(Module& module, InstructionSpan fills);

}  // namespace ferry
