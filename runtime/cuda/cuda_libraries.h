// cuBLASLt, cuBLAS with cuSOLVER, and cuFFT.
#pragma once

#include "ferry/runtime/library/libraries.h"

namespace ferry {

absl::StatusOr<GemmLibrary*> CudaGemmLibrary(Device& device);
absl::StatusOr<SolverLibrary*> CudaSolverLibrary(Device& device);
absl::StatusOr<FftLibrary*> CudaFftLibrary(Device& device);

int64_t CudaGemmScratchBytes(const GemmDescriptor& gemm);

}  // namespace ferry
