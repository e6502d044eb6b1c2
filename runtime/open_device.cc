#include <unistd.h>

#include <cstdlib>

#include "ferry/runtime/cuda/cuda_driver.h"
#include "ferry/runtime/device.h"
#include "ferry/runtime/gpu/cards_on_bus.h"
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

// A card that no driver shows is a fault, unless the user has hidden it.
absl::Status Explain(const absl::Status& failure, Platform platform) {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (!absl::IsNotFound(failure) || is_set("CUDA_VISIBLE_DEVICES") ||
      is_set("HIP_VISIBLE_DEVICES") || is_set("ROCR_VISIBLE_DEVICES")) {
    return failure;
  }
  if (const std::string card = gpu::CardOnBus(platform); !card.empty()) {
    return absl::FailedPreconditionError(
        Cat("there is a card at PCI ", card, ", but ", failure.message()));
  }
  constexpr const char* kRocmNode = "/dev/kfd";
  if (platform == Platform::kRocm && gpu::OpenHipLibrary().ok() && access(kRocmNode, F_OK) == 0 &&
      access(kRocmNode, R_OK | W_OK) != 0) {
    return absl::FailedPreconditionError(
        Cat("this user may not open ", kRocmNode, "; join its group"));
  }
  return failure;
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
  auto driver = OpenDriver(platform, options.ordinal);
  if (!driver.ok())
    return options.ordinal == 0 ? Explain(driver.status(), platform) : driver.status();
  return gpu::GpuDevice::Open(*std::move(driver));
}

}  // namespace ferry
