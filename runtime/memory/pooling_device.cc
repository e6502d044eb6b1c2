#include "ferry/runtime/memory/pooling_device.h"

#include <limits>

#include "ferry/runtime/memory/event_pool.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

MemorySpace SpaceOf(PoolKind kind) {
  return kind == PoolKind::kHost ? MemorySpace::kHost : MemorySpace::kDevice;
}

absl::Status CheckWrapping(const PoolOptions& options, DeviceMemory wrapped) {
  if (options.maximum_size != 0 || options.release_threshold != 0) {
    return absl::InvalidArgumentError(
        "a pool that wraps an allocation takes its maximum and threshold from that allocation");
  }
  if (wrapped.data == nullptr || wrapped.size <= 0) {
    return absl::InvalidArgumentError("a pool cannot wrap an empty allocation");
  }
  if (wrapped.space != SpaceOf(options.kind)) {
    return absl::InvalidArgumentError(Cat("a ", SpaceName(SpaceOf(options.kind)),
                                          " pool cannot wrap ", SpaceName(wrapped.space),
                                          " memory"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DeviceMemory> PoolingDevice::Allocate(int64_t bytes, MemorySpace space) {
  if (bytes < 0) return absl::InvalidArgumentError(Cat("cannot allocate ", bytes, " bytes"));
  if (bytes == 0) return DeviceMemory{.space = space};
  FERRY_ASSIGN_OR_RETURN(const DeviceMemory memory,
                         ObtainOrReclaim(bytes, space, [&](Attempt attempt) {
                           return Obtain(bytes, space, attempt);
                         }));
  allocations_.Add(memory);
  return memory;
}

absl::Status PoolingDevice::Deallocate(DeviceMemory memory) {
  if (memory.data == nullptr) return absl::OkStatus();
  if (allocations_.Remove(memory)) return Release(memory);
  return absl::InvalidArgumentError(Cat("cannot deallocate ", memory.size, " bytes of ",
                                        SpaceName(memory.space),
                                        " memory that are not an allocation of this device"));
}

MemoryPool& PoolingDevice::default_pool(MemorySpace space) {
  return *default_pools_[static_cast<size_t>(space)];
}

absl::StatusOr<std::shared_ptr<MemoryPool>> PoolingDevice::CreatePool(const PoolOptions& options) {
  FERRY_RETURN_IF_ERROR(CheckOptions(options));
  FERRY_ASSIGN_OR_RETURN(auto pool, MakePool(SpaceOf(options.kind), options));
  const std::scoped_lock lock(pools_mutex_);
  return created_pools_.emplace_back(std::move(pool));
}

absl::Status PoolingDevice::OnSynchronized() {
  const std::scoped_lock lock(pools_mutex_);
  for (auto pool = created_pools_.begin(); pool != created_pools_.end();) {
    FERRY_RETURN_IF_ERROR((*pool)->ReleaseExcess());
    FERRY_ASSIGN_OR_RETURN(const bool finished,
                           pool->use_count() == 1 ? (*pool)->IsUnused() : false);
    pool = finished ? created_pools_.erase(pool) : pool + 1;
  }
  return absl::OkStatus();
}

absl::StatusOr<DeviceMemory> PoolingDevice::ObtainOrReclaim(int64_t bytes, MemorySpace space,
                                                            Obtainer obtain) {
  // Checked first, since a system that overcommits would say yes and fail on the first touch.
  if (bytes > Capacity(space)) {
    return OutOfMemory(space, bytes, Cat("there is ", FormatByteSize(Capacity(space)), " in all"));
  }
  FERRY_ASSIGN_OR_RETURN(void* data, obtain(Attempt::kFirst));
  if (data == nullptr) {
    for (const auto& pool : AllPools()) {
      if (pool->space() == space) FERRY_RETURN_IF_ERROR(pool->ReleaseAll());
    }
    FERRY_ASSIGN_OR_RETURN(data, obtain(Attempt::kLast));
  }
  if (data == nullptr) return OutOfMemory(space, bytes, "the pools have released all they can");
  return DeviceMemory{data, bytes, space};
}

absl::Status PoolingDevice::StartUp() {
  for (PoolKind kind : {PoolKind::kDevice, PoolKind::kHost}) {
    const PoolOptions options = {.kind = kind,
                                 .release_threshold = std::numeric_limits<int64_t>::max()};
    FERRY_ASSIGN_OR_RETURN(default_pools_[static_cast<size_t>(SpaceOf(kind))],
                           MakePool(SpaceOf(kind), options));
  }
  return absl::OkStatus();
}

void PoolingDevice::ShutDown() {
  DestroyStates();
  created_pools_.clear();
  default_pools_ = {};
}

absl::StatusOr<std::unique_ptr<TrackedPool>> PoolingDevice::MakePool(MemorySpace space,
                                                                     const PoolOptions& options) {
  return MakeEventPool(*this, space, options);
}

absl::Status PoolingDevice::CheckOptions(const PoolOptions& options) const {
  if (options.kind == PoolKind::kShared) {
    return absl::UnimplementedError(Cat("the ", Spelling(description().platform),
                                        " platform has device and host pools, but no shared ones"));
  }
  if (options.kind != PoolKind::kDevice && options.kind != PoolKind::kHost) {
    return absl::InvalidArgumentError(
        Cat("unknown pool kind ", static_cast<int>(options.kind), ", expected device or host"));
  }
  if (options.maximum_size < 0 || options.release_threshold < 0) {
    return absl::InvalidArgumentError("a pool's maximum and threshold cannot be negative");
  }
  if (options.wrapped) return CheckWrapping(options, *options.wrapped);
  const MemorySpace space = SpaceOf(options.kind);
  if (options.maximum_size > Capacity(space)) {
    return absl::ResourceExhaustedError(
        Cat("a pool's maximum of ", FormatByteSize(options.maximum_size), " exceeds the ",
            FormatByteSize(Capacity(space)), " of ", SpaceName(space), " memory"));
  }
  return absl::OkStatus();
}

std::vector<std::shared_ptr<TrackedPool>> PoolingDevice::AllPools() {
  const std::scoped_lock lock(pools_mutex_);
  std::vector<std::shared_ptr<TrackedPool>> pools = created_pools_;
  pools.insert(pools.end(), default_pools_.begin(), default_pools_.end());
  return pools;
}

}  // namespace ferry
