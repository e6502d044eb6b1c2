#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Leaves the callees of reduce, sort, scatter, map and the like as straight-line elementwise code
// on scalars: calls are inlined, conditionals become selects, and tuples remain only as the root.
// Anything else in them, such as a loop or an array, is a located error.
absl::StatusOr<bool> FlattenScalarComputations(Module& module);

}  // namespace ferry
