#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/memory/block_table.h"
#include "ferry/runtime/memory/tracked_pool.h"

namespace ferry {

// The memory management that all platforms share: checked allocation, the pools and their
// lifetimes, and taking idle memory back when there is no other.
class PoolingDevice : public Device {
 public:
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes, MemorySpace space) final;
  absl::Status Deallocate(DeviceMemory memory) final;
  MemoryPool& default_pool(MemorySpace space) final;
  absl::StatusOr<std::shared_ptr<MemoryPool>> CreatePool(const PoolOptions& options) final;

  // What Allocate has handed out.
  const BlockTable& allocations() const { return allocations_; }

  // Streams call this from Synchronize. Pools release what exceeds their thresholds, and go if
  // they have neither handles nor blocks.
  absl::Status OnSynchronized();

  enum class Attempt : uint8_t { kFirst, kLast };
  // Gives null if memory is short.
  using Obtainer = absl::FunctionRef<absl::StatusOr<void*>(Attempt)>;

  // Calls `obtain`, and if memory is short, again after the pools have released all they can.
  absl::StatusOr<DeviceMemory> ObtainOrReclaim(int64_t bytes, MemorySpace space, Obtainer obtain);

 protected:
  // For a platform to call once it is constructed, and first in its destructor.
  absl::Status StartUp();
  void ShutDown();

  virtual int64_t Capacity(MemorySpace space) const = 0;
  // Null if memory is short. `bytes` is positive and within the capacity.
  virtual absl::StatusOr<void*> Obtain(int64_t bytes, MemorySpace space, Attempt attempt) = 0;
  virtual absl::Status Release(DeviceMemory memory) = 0;
  // The options have been checked. Unless a platform has better, an event pool.
  virtual absl::StatusOr<std::unique_ptr<TrackedPool>> MakePool(MemorySpace space,
                                                                const PoolOptions& options);

 private:
  absl::Status CheckOptions(const PoolOptions& options) const;
  std::vector<std::shared_ptr<TrackedPool>> AllPools();

  BlockTable allocations_;
  std::array<std::shared_ptr<TrackedPool>, 2> default_pools_;  // By space.
  std::mutex pools_mutex_;
  std::vector<std::shared_ptr<TrackedPool>> created_pools_;
};

}  // namespace ferry
