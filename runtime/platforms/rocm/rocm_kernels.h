#pragma once

#include "absl/status/status.h"

namespace ferry {

class KernelRegistry;

// Adds the built-in kernels for the rocm platform.
absl::Status RegisterRocmKernels(KernelRegistry& registry);

}  // namespace ferry
