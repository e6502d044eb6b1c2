#include "ferry/runtime/memory/tracked_pool.h"

#include "ferry/runtime/device/stream.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {

absl::Status OutOfMemory(MemorySpace space, int64_t bytes, std::string_view reason) {
  return absl::ResourceExhaustedError(
      Cat(OutOf(space), ": cannot allocate ", FormatByteSize(bytes), "; ", reason));
}

absl::StatusOr<DeviceMemory> TrackedPool::Allocate(int64_t bytes, Stream& stream) {
  FERRY_RETURN_IF_ERROR(CheckDevice(stream));
  if (bytes < 0) return absl::InvalidArgumentError(Cat("cannot allocate ", bytes, " bytes"));
  if (bytes == 0) return DeviceMemory{.space = space_};
  FERRY_ASSIGN_OR_RETURN(const DeviceMemory block, AllocateBlock(bytes, stream));
  const std::scoped_lock lock(live_mutex_);
  live_.emplace(block.data, Lease{block, bytes});
  return block.Part(0, bytes);
}

absl::Status TrackedPool::Free(DeviceMemory memory, Stream& stream) {
  FERRY_RETURN_IF_ERROR(CheckDevice(stream));
  if (memory.data == nullptr) return absl::OkStatus();
  // Held throughout, since a pool without handles may go as soon as it is seen to be unused.
  const std::scoped_lock lock(live_mutex_);
  const auto found = live_.find(memory.data);
  if (found == live_.end()) {
    return absl::InvalidArgumentError(
        Cat("cannot free ", memory.size, " bytes that are not a live block of this pool"));
  }
  FERRY_RETURN_IF_ERROR(FreeBlock(found->second, stream));
  live_.erase(found);
  return absl::OkStatus();
}

absl::StatusOr<bool> TrackedPool::IsUnused() {
  const std::scoped_lock lock(live_mutex_);
  if (!live_.empty()) return false;
  FERRY_ASSIGN_OR_RETURN(const PoolCounters counters, Counters());
  return counters.used == 0;
}

absl::Status TrackedPool::CheckDevice(const Stream& stream) const {
  if (&stream.device() == &device_) return absl::OkStatus();
  return absl::InvalidArgumentError("the pool and the stream belong to different devices");
}

}  // namespace ferry
