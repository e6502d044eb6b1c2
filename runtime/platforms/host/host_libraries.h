// OpenBLAS and KISS FFT, on the thread pool. The simt platform uses them too.
#pragma once

#include "ferry/runtime/library/libraries.h"

namespace ferry {

// The least work to give a thread of the pool: about what waking it costs.
inline constexpr double kMinTaskFlops = 1 << 20;

absl::StatusOr<GemmLibrary*> HostGemmLibrary(Device& device);
absl::StatusOr<SolverLibrary*> HostSolverLibrary(Device& device);
absl::StatusOr<FftLibrary*> HostFftLibrary(Device& device);

}  // namespace ferry
