// --doctor: which devices and libraries were found, and what to install.
#pragma once

#include "absl/status/status.h"

namespace ferry {

// Prints what each platform has and lacks. Fails if a GPU is there and cannot be used.
absl::Status Doctor();

}  // namespace ferry
