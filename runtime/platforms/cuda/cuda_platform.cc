// What the cuda platform provides.
#include <algorithm>

#include "ferry/runtime/device/platform_support.h"
#include "ferry/runtime/library/lapack_library.h"
#include "ferry/runtime/platforms/cuda/cublas_lt_plan.h"
#include "ferry/runtime/platforms/cuda/cuda_driver.h"
#include "ferry/runtime/platforms/cuda/cuda_kernels.h"
#include "ferry/runtime/platforms/cuda/cuda_lapack.h"
#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/runtime/platforms/gpu/cards_on_bus.h"
#include "ferry/runtime/platforms/gpu/gpu_device.h"
#include "ferry/runtime/platforms/gpu/nccl_communicator.h"

namespace ferry {
namespace {

absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceOptions& options) {
  const absl::StatusOr<gpu::CudaApi> api = gpu::LoadCudaApi();
  auto driver = api.ok() ? gpu::OpenCudaDriver(*api, options.ordinal) : api.status();
  if (driver.ok()) return gpu::GpuDevice::Open(*std::move(driver));
  return options.ordinal == 0 ? gpu::ExplainAbsence(driver.status(), Platform::kCuda)
                              : driver.status();
}

int64_t CudaManyGemmsScratchBytes(const GemmDescriptor& largest) {
  return std::min(CudaGemmScratchBytes(largest) * kCudaGemmStreams, CublasLtPlan::kMaxScratchBytes);
}

constexpr LapackLibrary kCusolver = {
    CusolverTakes, [](Device& device, const LapackDescriptor&) { return PrepareCusolver(device); },
    RunCusolver};

}  // namespace

const PlatformSupport& CudaPlatform() {
  static constexpr PlatformSupport kSupport = {
      .open = Open,
      .register_kernels = RegisterCudaKernels,
      .connect = OpenAndConnectNccl,
      .gemm = CudaGemmLibrary,
      .gemm_scratch = CudaGemmScratchBytes,
      .many_gemms_scratch = CudaManyGemmsScratchBytes,
      .solver = CudaSolverLibrary,
      .fft = CudaFftLibrary,
      .attention = CudaAttentionLibrary,
      .attention_scratch = CudaAttentionScratchBytes,
      .convolution = CudaConvolutionLibrary,
      .convolution_scratch = CudaConvolutionScratchBytes,
      .lapack = &kCusolver,
  };
  return kSupport;
}

}  // namespace ferry
