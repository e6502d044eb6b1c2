// hipBLAS, hipSOLVER and hipFFT.
#pragma once

#include "ferry/runtime/library/libraries.h"

namespace ferry {

absl::StatusOr<GemmLibrary*> RocmGemmLibrary(Device& device);
absl::StatusOr<SolverLibrary*> RocmSolverLibrary(Device& device);
absl::StatusOr<FftLibrary*> RocmFftLibrary(Device& device);

}  // namespace ferry
