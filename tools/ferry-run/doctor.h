#pragma once

#include "absl/status/status.h"

namespace ferry {

// Prints what each platform has and lacks. Fails if a GPU is there and cannot be used.
absl::Status Doctor();

}  // namespace ferry
