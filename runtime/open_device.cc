#include "ferry/runtime/device.h"
#include "ferry/runtime/host/host_device.h"

namespace ferry {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(Platform platform,
                                                   const DeviceOptions& options) {
  if (platform == Platform::kHost || platform == Platform::kSimt) {
    return HostDevice::Open(platform, options);
  }
  return absl::UnimplementedError("this build has no GPU platforms");
}

}  // namespace ferry
