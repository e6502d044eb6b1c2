#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Adds the copies without which the schedule could not update buffers in place, carry loop state
// or deliver results: those that analysis/buffers/aliasing.h asks for, until it asks for none.
absl::StatusOr<bool> InsertCopies(Module& module);

}  // namespace ferry
