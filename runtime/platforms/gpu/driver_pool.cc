#include "ferry/runtime/platforms/gpu/driver_pool.h"

#include <algorithm>
#include <mutex>

#include "ferry/runtime/platforms/gpu/gpu_device.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry::gpu {
namespace {

// The driver reserves memory in multiples of this.
constexpr int64_t kChunkSize = 32 * kMiB;

class DriverPool final : public TrackedPool {
 public:
  DriverPool(GpuDevice& device, void* handle, const PoolOptions& options)
      : TrackedPool(device, MemorySpace::kDevice),
        gpu_(device),
        driver_(device.driver()),
        api_(device.api()),
        handle_(handle),
        options_(options) {}

  ~DriverPool() override { gpu_.WarnIfError(driver_.Call(api_.pool_destroy, handle_)); }

  absl::StatusOr<PoolCounters> Counters() override {
    PoolCounters counters;
    FERRY_RETURN_IF_ERROR(Get(PoolAttribute::kUsed, counters.used));
    FERRY_RETURN_IF_ERROR(Get(PoolAttribute::kReserved, counters.reserved));
    FERRY_RETURN_IF_ERROR(Get(PoolAttribute::kUsedHigh, counters.used_high));
    FERRY_RETURN_IF_ERROR(Get(PoolAttribute::kReservedHigh, counters.reserved_high));
    // After a reset, a driver's marks may be zero until the next allocation.
    counters.used_high = std::max(counters.used_high, counters.used);
    counters.reserved_high = std::max(counters.reserved_high, counters.reserved);
    return counters;
  }

  absl::Status ResetHighWaterMarks() override {
    FERRY_RETURN_IF_ERROR(Set(PoolAttribute::kUsedHigh, 0));
    return Set(PoolAttribute::kReservedHigh, 0);
  }

  absl::Status RaiseReleaseThreshold(int64_t bytes) override {
    const std::scoped_lock lock(threshold_mutex_);
    if (bytes <= threshold_) return absl::OkStatus();
    FERRY_RETURN_IF_ERROR(Set(PoolAttribute::kReleaseThreshold, bytes));
    threshold_ = bytes;
    return absl::OkStatus();
  }

  absl::Status Trim(int64_t bytes) override {
    return driver_.Call(api_.pool_trim, handle_, std::max<int64_t>(bytes, 0));
  }

  // The driver does this itself at each synchronisation.
  absl::Status ReleaseExcess() override { return absl::OkStatus(); }

  absl::Status ReleaseAll() override {
    FERRY_RETURN_IF_ERROR(driver_.Call(api_.device_synchronize));
    return Trim(0);
  }

 private:
  absl::StatusOr<DeviceMemory> AllocateBlock(int64_t bytes, Stream& stream) override {
    auto obtain = [&](PoolingDevice::Attempt) -> absl::StatusOr<void*> {
      void* data = nullptr;
      FERRY_ASSIGN_OR_RETURN(const bool obtained,
                             driver_.Try(Result::kOutOfMemory, api_.pool_alloc, &data, bytes,
                                         handle_, stream.native_handle()));
      return obtained ? data : nullptr;
    };
    absl::StatusOr<DeviceMemory> block = gpu_.ObtainOrReclaim(bytes, space(), obtain);
    if (options_.maximum_size > 0 && absl::IsResourceExhausted(block.status())) {
      return OutOfMemory(space(), bytes,
                         Cat("the pool may hold at most ", FormatByteSize(options_.maximum_size)));
    }
    if (!block.ok() || !options_.zero_init) return block;

    // The driver does not say which blocks are new, so all are cleared.
    absl::Status cleared = stream.Fill(*block, 0);
    if (cleared.ok()) return block;
    gpu_.WarnIfError(FreeBlock({*block, bytes}, stream));
    return cleared;
  }

  absl::Status FreeBlock(const Lease& lease, Stream& stream) override {
    return driver_.Call(api_.pool_free, lease.block.data, stream.native_handle());
  }

  absl::Status Get(PoolAttribute attribute, int64_t& value) const {
    return driver_.Call(api_.pool_get, handle_, attribute, &value);
  }

  absl::Status Set(PoolAttribute attribute, int64_t value) const {
    return driver_.Call(api_.pool_set, handle_, attribute, &value);
  }

  GpuDevice& gpu_;
  const Driver& driver_;
  const DriverApi& api_;
  void* const handle_;
  const PoolOptions options_;
  std::mutex threshold_mutex_;
  int64_t threshold_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TrackedPool>> MakeDriverPool(GpuDevice& device,
                                                            const PoolOptions& options) {
  const PoolProperties properties = {
      .device = device.driver().device(),
      .maximum_size = static_cast<size_t>(RoundUp(options.maximum_size, kChunkSize))};
  void* handle = nullptr;
  FERRY_RETURN_IF_ERROR(device.driver().Call(device.api().pool_create, &handle, &properties));
  auto pool = std::make_unique<DriverPool>(device, handle, options);
  FERRY_RETURN_IF_ERROR(pool->RaiseReleaseThreshold(options.release_threshold));
  return pool;
}

}  // namespace ferry::gpu
