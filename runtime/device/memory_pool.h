// The interface of a stream-ordered pool. The pools themselves are in memory/.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ferry/runtime/device/device_memory.h"

namespace ferry {

class Stream;

enum class PoolKind : uint8_t { kDevice, kHost, kShared };

struct PoolOptions {
  PoolKind kind = PoolKind::kDevice;
  int64_t release_threshold = 0;  // Bytes kept reserved while idle.
  int64_t maximum_size = 0;       // Zero for no cap.
  bool zero_init = false;         // Of newly reserved memory.
  bool read_only = false;         // A promise that no kernel writes the blocks. Only a hint.
  // The caller's allocation, to hand out in place of new memory. It must outlive the pool's blocks,
  // and its size is both the threshold and the maximum.
  std::optional<DeviceMemory> wrapped;
};

struct PoolCounters {
  int64_t used = 0;
  int64_t reserved = 0;
  int64_t used_high = 0;
  int64_t reserved_high = 0;
};

// A stream-ordered allocator. Thread-safe. Blocks are aligned to 256 bytes. Dropping the last
// handle never blocks, and a reference to the pool stays good for freeing the blocks that are left.
class MemoryPool {
 public:
  virtual ~MemoryPool() = default;

  // The address comes at once; only work that is ordered after this point may touch it.
  virtual absl::StatusOr<DeviceMemory> Allocate(int64_t bytes, Stream& stream) = 0;
  // `memory` is as Allocate gave it, and all its uses are ordered before this point.
  virtual absl::Status Free(DeviceMemory memory, Stream& stream) = 0;

  virtual absl::StatusOr<PoolCounters> Counters() = 0;
  virtual absl::Status ResetHighWaterMarks() = 0;
  virtual absl::Status RaiseReleaseThreshold(int64_t bytes) = 0;
  // Releases idle memory until at most `bytes` are reserved, or none is idle.
  virtual absl::Status Trim(int64_t bytes) = 0;
  // From now on, releases idle memory rather than grow past `bytes`. A pool that can put idle
  // memory of any size to use need not.
  virtual void KeepWithin(int64_t /*bytes*/) {}
};

}  // namespace ferry
