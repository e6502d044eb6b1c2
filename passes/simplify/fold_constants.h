#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Evaluates operations on constants with the reference interpreter. It never makes data larger, so
// broadcasts and iotas stay as they are.
absl::StatusOr<bool> FoldConstants(Module& module);

}  // namespace ferry
