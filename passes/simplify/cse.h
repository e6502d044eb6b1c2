#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Merges instructions of one computation that compute the same value. Leaves alone whatever has an
// identity besides its value: custom calls, barriers, control flow and its tuples, host data.
absl::StatusOr<bool> EliminateCommonSubexpressions(Module& module);

}  // namespace ferry
