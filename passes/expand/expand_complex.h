#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Does complex arithmetic on the real and imaginary parts, in reducers and comparators too. What
// still touches a complex element is data movement, select, real, imag, complex and the operations
// of libraries.
absl::StatusOr<bool> ExpandComplex(Module& module);

}  // namespace ferry
