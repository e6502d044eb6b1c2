// OpenBLAS and KISS FFT, on the thread pool. The simt platform uses them too.
#pragma once

#include "ferry/runtime/library/libraries.h"

namespace ferry {

absl::StatusOr<GemmLibrary*> HostGemmLibrary(Device& device);
absl::StatusOr<SolverLibrary*> HostSolverLibrary(Device& device);
absl::StatusOr<FftLibrary*> HostFftLibrary(Device& device);

}  // namespace ferry
