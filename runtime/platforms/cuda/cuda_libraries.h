// cuBLASLt, cuBLAS with cuSOLVER, cuFFT and cuDNN.
#pragma once

#include "ferry/runtime/library/attention_library.h"
#include "ferry/runtime/library/convolution_library.h"
#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/library/vendor_solvers.h"

namespace ferry {

inline constexpr int kCuda13 = 13000;  // As a driver gives its version.

enum class CudaLibrary : uint8_t { kBlasLt, kBlas, kSolver, kFft };

// With the files that the device's driver can run, the newest first.
vendor::LibraryNames NamesOf(CudaLibrary library, const DeviceDescription& device);

absl::StatusOr<GemmLibrary*> CudaGemmLibrary(Device& device);
absl::StatusOr<SolverLibrary*> CudaSolverLibrary(Device& device);
absl::StatusOr<FftLibrary*> CudaFftLibrary(Device& device);
absl::StatusOr<AttentionLibrary*> CudaAttentionLibrary(Device& device);
absl::StatusOr<ConvolutionLibrary*> CudaConvolutionLibrary(Device& device);

// Fails, with the reason, if this build or this machine has no cuDNN. Does not touch a device.
absl::Status LoadCudnn();

int64_t CudaGemmScratchBytes(const GemmDescriptor& gemm);
// Bounds by formula. A plan of cuDNN's that wants more is declined.
int64_t CudaAttentionScratchBytes(const AttentionDescriptor& attention);
int64_t CudaConvolutionScratchBytes(const ConvolutionDescriptor& convolution);

}  // namespace ferry
