// For a pass that needs what it has made simplified before it goes on.
#pragma once

#include <initializer_list>

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Runs `passes` in turn until none changes anything, or for a fixed number of rounds.
absl::Status Tidy(Module& module, std::initializer_list<absl::StatusOr<bool> (*)(Module&)> passes);

// The same, with the passes that simplify arithmetic, tuples and loops, and scan-in-place.
absl::Status Tidy(Module& module);

}  // namespace ferry
