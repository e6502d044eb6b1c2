#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "ferry/runtime/device/memory_pool.h"

namespace ferry {

class Device;

// ResourceExhausted, with the space, the size and `reason`.
absl::Status OutOfMemory(MemorySpace space, int64_t bytes, std::string_view reason);

// What all pools share: they check each request, and know which blocks are live.
class TrackedPool : public MemoryPool {
 public:
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes, Stream& stream) final;
  absl::Status Free(DeviceMemory memory, Stream& stream) final;

  MemorySpace space() const { return space_; }
  // Whether no block is live or waiting for its free to complete.
  absl::StatusOr<bool> IsUnused();

  // Releases idle memory above the threshold. The device calls it after each synchronisation.
  virtual absl::Status ReleaseExcess() = 0;
  // Waits for the frees that are under way, then releases all idle memory.
  virtual absl::Status ReleaseAll() = 0;

 protected:
  struct Lease {
    DeviceMemory block;
    int64_t bytes;  // What was asked for; the block may be larger.
  };

  TrackedPool(Device& device, MemorySpace space) : device_(device), space_(space) {}

  Device& device() const { return device_; }

  // `bytes` is positive.
  virtual absl::StatusOr<DeviceMemory> AllocateBlock(int64_t bytes, Stream& stream) = 0;
  virtual absl::Status FreeBlock(const Lease& lease, Stream& stream) = 0;

 private:
  absl::Status CheckDevice(const Stream& stream) const;

  Device& device_;
  const MemorySpace space_;
  std::mutex live_mutex_;
  absl::flat_hash_map<const void*, Lease> live_;
};

}  // namespace ferry
