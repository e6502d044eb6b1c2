// Loads the CPU's object code, whether it is fresh, cached or from a saved executable.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ferry/runtime/device/kernel.h"

namespace ferry {

// Maps the object file in each image's `code` into this process, and sets its functions.
absl::Status LoadCpuImages(absl::Span<KernelImage> images);

}  // namespace ferry
