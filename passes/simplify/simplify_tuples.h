#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Reads elements straight from the tuple instructions that hold them, and reads each element of
// any other tuple once. Flat loops and conditionals stay flat.
absl::StatusOr<bool> SimplifyTuples(Module& module);

}  // namespace ferry
