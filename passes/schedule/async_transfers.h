#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Turns each transfer, host call and collective into a start, directly followed by its done. A copy
// becomes copy-start and copy-done, and the others are wrapped by async-start and async-done.
// Operands and results stay reserved from the one to the other.
absl::StatusOr<bool> AsyncTransfers(Module& module);

}  // namespace ferry
