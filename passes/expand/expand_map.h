#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Turns a map into its callee's operations on whole arrays. Runs after flatten-scalar-computations.
absl::StatusOr<bool> ExpandMap(Module& module);

}  // namespace ferry
