#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Rewrites a front end's annotate_device_placement calls as MoveToHost, MoveToDevice or a device
// hint, none of which has a side effect, and drops the sharding calls that are identities on one
// device. A scheduled module's transfers get annotations too (restate_transfers.h). Fails on a
// placement that it does not know. Returns whether the module changed.
absl::StatusOr<bool> ConvertPlacement(Module& module);

}  // namespace ferry
