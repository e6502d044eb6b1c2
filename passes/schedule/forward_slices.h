#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Replaces a static slice of an array that static updates wrote by the update itself. A stack that
// is only read that way disappears, and its layers live and die one by one. Layers of a stack on
// the host become a copy out and a copy back each. A load of what the updates have not touched
// reads the array before them.
absl::StatusOr<bool> ForwardSlices(Module& module);

}  // namespace ferry
