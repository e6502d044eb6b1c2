#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Makes every while and conditional flat, as analysis/flat_state.h defines it, and likewise
// flattens the tuple of an opt-barrier, which stays one barrier. Their computations must have no
// other caller, as after inline-calls. Leaves tuples behind for simplify-tuples and dce.
absl::StatusOr<bool> FlattenState(Module& module);

}  // namespace ferry
