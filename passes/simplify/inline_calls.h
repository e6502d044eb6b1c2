#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Replaces calls, fusions, and asynchronous pairs by what they compute. Host compute stays whole:
// a call marked for the host, and a start on the host thread. Afterwards each computation of a
// while, a conditional or such a host call has no other caller.
absl::StatusOr<bool> InlineCalls(Module& module);

// Only the last step: gives each loop, branch and call computations of its own.
absl::StatusOr<bool> UnshareCallees(Module& module);

}  // namespace ferry
