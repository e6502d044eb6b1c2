#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// A cumulative reduce-window, as JAX writes cumsum, takes quadratic time. Turns a long one into a
// blocked scan of linear work and logarithmic depth. Runs after flatten-scalar-computations.
absl::StatusOr<bool> ExpandScans(Module& module);

}  // namespace ferry
