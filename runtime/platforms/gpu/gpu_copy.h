#pragma once

#include "absl/status/status.h"
#include "ferry/runtime/device/copy_region.h"
#include "ferry/runtime/platforms/gpu/driver.h"

namespace ferry::gpu {

// Enqueues a copy that is not empty and not between two host memories. The innermost three or two
// dimensions take one call where the driver can do that, and the others are loops.
absl::Status EnqueueCopy(const Driver& driver, const RegionCopy& copy, void* stream);

}  // namespace ferry::gpu
