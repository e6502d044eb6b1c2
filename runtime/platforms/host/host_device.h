#pragma once

#include <array>
#include <memory>
#include <optional>

#include "ferry/runtime/memory/pooling_device.h"
#include "ferry/runtime/platforms/host/simulated_link.h"

namespace ferry {

struct HostKernel final : Kernel {
  HostKernel(CpuKernelFunction function, std::shared_ptr<const void> owner)
      : function(function), owner(std::move(owner)) {}

  const CpuKernelFunction function;
  const std::shared_ptr<const void> owner;
};

// The CPU as a device, for the host and simt platforms.
class HostDevice final : public PoolingDevice {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open(Platform platform,
                                                      const DeviceOptions& options);
  ~HostDevice() override { ShutDown(); }

  const DeviceDescription& description() const override { return description_; }
  absl::StatusOr<std::optional<int64_t>> FreeMemory() override { return std::nullopt; }
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent(bool for_timing) override;
  absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> Load(const KernelImage& image) override;

  // Memory from this device must stay within its allocation and claim that one's space. For other
  // memory, such as an embedder's arrays, the claim stands.
  absl::Status CheckClaim(DeviceMemory memory) const;

  // The link that carries copies into `space`; null unless links are simulated.
  SimulatedLink* LinkInto(MemorySpace space) { return links_[static_cast<size_t>(space)].get(); }

 private:
  explicit HostDevice(DeviceDescription description) : description_(std::move(description)) {}

  int64_t Capacity(MemorySpace space) const override;
  absl::StatusOr<void*> Obtain(int64_t bytes, MemorySpace space, Attempt attempt) override;
  absl::Status Release(DeviceMemory memory) override;

  const DeviceDescription description_;
  std::array<std::unique_ptr<SimulatedLink>, 2> links_;
};

}  // namespace ferry
