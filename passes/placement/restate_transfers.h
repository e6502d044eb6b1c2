#pragma once

#include "ferry/ir/module.h"

namespace ferry {

// A scheduled module has been placed already, and says so only by the S(5) on its instructions,
// which host-offloader erases. This gives each of its transfers the annotation that asks for it.
// Returns whether the module changed.
bool RestateTransfers(Module& module);

}  // namespace ferry
