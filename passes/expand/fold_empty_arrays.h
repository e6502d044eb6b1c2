#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Makes each array without elements a constant, and replaces operations that read one by what they
// then come to, so that no kernel or library call has an empty domain.
absl::StatusOr<bool> FoldEmptyArrays(Module& module);

}  // namespace ferry
