#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Turns rng into a rng-bit-generator on the process's random counter, which a call with a side
// effect reads and advances. Runs before expand-rng.
absl::StatusOr<bool> ExpandStatefulRng(Module& module);

}  // namespace ferry
