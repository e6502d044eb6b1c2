// hipBLAS, hipSOLVER and hipFFT.
#pragma once

#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/library/vendor_solvers.h"

namespace ferry {

std::array<vendor::LibraryNames, 3> RocmLibraryNames();

absl::StatusOr<GemmLibrary*> RocmGemmLibrary(Device& device);
absl::StatusOr<SolverLibrary*> RocmSolverLibrary(Device& device);
absl::StatusOr<FftLibrary*> RocmFftLibrary(Device& device);

}  // namespace ferry
