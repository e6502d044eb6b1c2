// What the rocm platform provides.
#include <unistd.h>

#include "ferry/runtime/device/platform_support.h"
#include "ferry/runtime/platforms/gpu/cards_on_bus.h"
#include "ferry/runtime/platforms/gpu/gpu_device.h"
#include "ferry/runtime/platforms/gpu/nccl_communicator.h"
#include "ferry/runtime/platforms/rocm/hip_driver.h"
#include "ferry/runtime/platforms/rocm/rocm_kernels.h"
#include "ferry/runtime/platforms/rocm/rocm_libraries.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// HIP also finds no card if the user may not open the kernel driver's node.
absl::Status Explain(const absl::Status& failure) {
  constexpr const char* kRocmNode = "/dev/kfd";
  absl::Status explained = gpu::ExplainAbsence(failure, Platform::kRocm);
  if (gpu::IsUnexplainedAbsence(explained) && gpu::OpenHipLibrary().ok() &&
      access(kRocmNode, F_OK) == 0 && access(kRocmNode, R_OK | W_OK) != 0) {
    return absl::FailedPreconditionError(
        Cat("this user may not open ", kRocmNode, "; join its group"));
  }
  return explained;
}

absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceOptions& options) {
  const absl::StatusOr<gpu::HipApi> api = gpu::LoadHipApi();
  auto driver = api.ok() ? gpu::OpenHipDriver(*api, options.ordinal) : api.status();
  if (driver.ok()) return gpu::GpuDevice::Open(*std::move(driver));
  return options.ordinal == 0 ? Explain(driver.status()) : driver.status();
}

}  // namespace

const PlatformSupport& RocmPlatform() {
  static constexpr PlatformSupport kSupport = {
      .open = Open,
      .register_kernels = RegisterRocmKernels,
      .connect = OpenAndConnectNccl,
      .gemm = RocmGemmLibrary,
      .may_lack_gemm = true,
      .solver = RocmSolverLibrary,
      .fft = RocmFftLibrary,
  };
  return kSupport;
}

}  // namespace ferry
