#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Replaces each collective by its value on a single device. Runs after reject-unsupported.
absl::StatusOr<bool> ExpandCollectives(Module& module);

}  // namespace ferry
