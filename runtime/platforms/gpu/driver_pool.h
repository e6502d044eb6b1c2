#pragma once

#include <memory>

#include "ferry/runtime/memory/tracked_pool.h"

namespace ferry::gpu {

class GpuDevice;

// A pool of device memory that the driver runs. It is never the driver's default pool, whose
// settings belong to the embedder.
absl::StatusOr<std::unique_ptr<TrackedPool>> MakeDriverPool(GpuDevice& device,
                                                            const PoolOptions& options);

}  // namespace ferry::gpu
