// Reads and writes parts of arrays on the disk, of any shape and at any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "ferry/ir/shape.h"
#include "ferry/runtime/disk/disk_array.h"

namespace ferry {

// A part of a box of bytes. The box begins at `offset` of its array, and has `sizes` and `strides`
// like the source of a StridedRegion. Its bytes are numbered as if they lay side by side, and the
// part is `bytes` of them from number `first` on.
struct DiskRegion {
  static DiskRegion Range(int64_t offset, int64_t bytes) { return {offset, {bytes}, {}, 0, bytes}; }

  // Where in the array the box's byte of that number is. It grows with the number.
  int64_t OffsetOf(int64_t number) const;
  // How many bytes from that one on lie side by side.
  int64_t RunFrom(int64_t number) const;
  int64_t begin() const { return OffsetOf(first); }
  int64_t end() const { return OffsetOf(first + bytes - 1) + 1; }
  // About what the drive moves for it, since that knows only blocks.
  int64_t DriveBytes() const;

  int64_t offset = 0;
  Dims sizes;
  Dims strides;
  int64_t first = 0;
  int64_t bytes = 0;
};

struct DiskTransfer {
  DiskRegion region;
  std::byte* memory = nullptr;  // For the region's bytes. If null, each is written as `fill`.
  uint8_t fill = 0;
  bool writes = false;
};

// Returns when it is over. Writes of one array must take turns, since they may share a block.
absl::Status Transfer(const DiskArray& array, const DiskTransfer& transfer);

}  // namespace ferry
