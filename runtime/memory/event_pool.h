#pragma once

#include <memory>

#include "ferry/runtime/memory/tracked_pool.h"

namespace ferry {

// A pool that needs nothing of its platform but events. It reserves blocks at the size asked for,
// from the device or out of the wrapped allocation, and keeps them whole. A freed block can be had
// at once by the stream that freed it, and by the others when that stream has reached the free.
std::unique_ptr<TrackedPool> MakeEventPool(Device& device, MemorySpace space,
                                           const PoolOptions& options);

}  // namespace ferry
