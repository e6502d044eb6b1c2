#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Removes what neither the result nor a side effect needs: instructions, computations, and the
// slots, operands and results of flat loops and conditionals. Parameters stay.
absl::StatusOr<bool> EliminateDeadCode(Module& module);

}  // namespace ferry
