#pragma once

#include <memory>

#include "ferry/runtime/memory/pooling_device.h"
#include "ferry/runtime/platforms/gpu/driver.h"

namespace ferry::gpu {

// A GPU of either vendor.
class GpuDevice final : public PoolingDevice {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open(std::unique_ptr<Driver> driver);
  ~GpuDevice() override { ShutDown(); }

  const DeviceDescription& description() const override {
    return driver_->capabilities().description;
  }
  absl::StatusOr<std::optional<int64_t>> FreeMemory() override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;
  absl::StatusOr<std::unique_ptr<Stream>> WrapStream(void* native_handle) override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent(bool for_timing) override;
  absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> Load(const KernelImage& image) override;
  absl::Status MakeCurrent() override { return driver_->MakeCurrent(); }
  absl::Status WhileCurrent(absl::FunctionRef<absl::Status()> work) override {
    return driver_->WhileCurrent(work);
  }
  absl::Status AwaitAllWork() override { return driver_->Call(api().device_synchronize); }

  const Driver& driver() const { return *driver_; }
  const DriverApi& api() const { return driver_->api(); }

  absl::StatusOr<bool> IsPinned(void* host_address) const;

 private:
  GpuDevice(std::unique_ptr<Driver> driver, int64_t capacity)
      : driver_(std::move(driver)), capacity_(capacity) {}

  int64_t Capacity(MemorySpace space) const override;
  absl::StatusOr<void*> Obtain(int64_t bytes, MemorySpace space, Attempt attempt) override;
  absl::Status Release(DeviceMemory memory) override;
  absl::StatusOr<std::unique_ptr<TrackedPool>> MakePool(MemorySpace space,
                                                        const PoolOptions& options) override;

  // Both give null if memory is short.
  void* ObtainHostMemory(int64_t bytes, Attempt attempt);
  void* RegisterHugePages(int64_t bytes);
  absl::StatusOr<void*> Pin(int64_t bytes);

  const std::unique_ptr<Driver> driver_;
  const int64_t capacity_;
  // The host memory that did not come from the driver.
  BlockTable registered_;
  BlockTable pageable_;
};

}  // namespace ferry::gpu
