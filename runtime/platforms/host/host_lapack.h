// LAPACK's routines on the CPU, through OpenBLAS.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ferry/ir/lapack_descriptor.h"

namespace ferry {

// On the calling thread and the pool's, with all arrays in host memory. A result that replaces an
// operand has that operand's address.
absl::Status RunLapackOnCpu(const LapackDescriptor& call, absl::Span<void* const> operands,
                            absl::Span<void* const> results);

}  // namespace ferry
