#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Fails with a located error on a module that is not one device's share (see VerifyDevices), or on
// an unknown custom call. Never changes the module.
absl::StatusOr<bool> RejectUnsupported(Module& module);

}  // namespace ferry
