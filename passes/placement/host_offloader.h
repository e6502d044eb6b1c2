#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Carries out the MoveToHost and MoveToDevice annotations and the header's memory spaces: gives
// every leaf its space, makes copies, slices and updates that cross the link into transfers, and
// marks any other work on host data as host compute. That gives a warning for each connected
// region, or an error if `options` say so. No value changes, and no annotation survives.
//
// Runs after convert-placement. Its result passes VerifyMemorySpaces. Returns whether the module
// has anything to place.
absl::StatusOr<bool> OffloadToHost(Module& module, const CompileOptions& options);

}  // namespace ferry
