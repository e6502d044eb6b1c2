#pragma once

#include "absl/status/status.h"

namespace ferry {

class KernelRegistry;

// Adds the built-in kernels for the cuda platform.
absl::Status RegisterCudaKernels(KernelRegistry& registry);

}  // namespace ferry
