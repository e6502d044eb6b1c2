#include "ferry/runtime/cuda/cuda_driver.h"
#include "ferry/runtime/device.h"
#include "ferry/runtime/gpu/gpu_device.h"
#include "ferry/runtime/host/host_device.h"
#include "ferry/runtime/rocm/hip_driver.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

absl::StatusOr<std::unique_ptr<gpu::Driver>> OpenDriver(Platform platform, int ordinal) {
  if (platform == Platform::kCuda) {
    FERRY_ASSIGN_OR_RETURN(const gpu::CudaApi api, gpu::LoadCudaApi());
    return gpu::OpenCudaDriver(api, ordinal);
  }
  FERRY_ASSIGN_OR_RETURN(const gpu::HipApi api, gpu::LoadHipApi());
  return gpu::OpenHipDriver(api, ordinal);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(Platform platform,
                                                   const DeviceOptions& options) {
  if (platform == Platform::kHost || platform == Platform::kSimt) {
    return HostDevice::Open(platform, options);
  }
  if (options.simulated_link_rate) {
    return absl::InvalidArgumentError(
        Cat("the ", Spelling(platform), " platform has a real link, and cannot simulate one"));
  }
  FERRY_ASSIGN_OR_RETURN(auto driver, OpenDriver(platform, options.ordinal));
  return gpu::GpuDevice::Open(std::move(driver));
}

}  // namespace ferry
