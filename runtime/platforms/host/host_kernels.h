#pragma once

#include "absl/status/status.h"

namespace ferry {

class KernelRegistry;

// Adds the built-in kernels for the host and simt platforms.
absl::Status RegisterHostKernels(KernelRegistry& registry);

}  // namespace ferry
