#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Inlines flat loops of no or one iteration, and conditionals on a constant. In other flat loops:
// reads invariant slots from before the loop, rebuilds inside it the invariants that cost nothing
// to fuse, and stops filling stacks that it overwrites. Leaves dead slots for dce.
absl::StatusOr<bool> SimplifyLoops(Module& module);

}  // namespace ferry
