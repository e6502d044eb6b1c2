// Copies as every platform's streams see them: checked, and with as few dimensions as possible.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device_memory.h"

namespace ferry {

// A box of bytes: `sizes` in each dimension, the last of which is contiguous and counts bytes.
// Strides are in bytes, one for each dimension but the last.
struct StridedRegion {
  Dims sizes;
  Dims source_strides;
  Dims destination_strides;
};

// The same bytes in as few dimensions as possible.
StridedRegion MergeDimensions(const StridedRegion& region);

// A region together with the two memories that it is copied between.
struct RegionCopy {
  // Both check that the region lies within the memories, and cut those down to it.
  static absl::StatusOr<RegionCopy> Whole(DeviceMemory from, DeviceMemory to);
  static absl::StatusOr<RegionCopy> Strided(DeviceMemory from, DeviceMemory to,
                                            const StridedRegion& region);

  int64_t bytes() const;

  // Needs both memories to be within the CPU's reach.
  void RunOnThisThread() const;
  void RunOnThreadPool() const;

  DeviceMemory from;
  DeviceMemory to;
  // Has at least one dimension. No two can be merged, and only the last can have size 0 or 1.
  StridedRegion region;
};

void FillOnThreadPool(DeviceMemory memory, uint8_t byte);

}  // namespace ferry
