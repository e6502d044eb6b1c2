// The custom calls that JAX writes for LAPACK, such as "lapack_sgetrf_ffi". Ferry takes them on
// every platform.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/ir/instruction.h"
#include "ferry/ir/lapack_descriptor.h"

namespace ferry {

// With this before its target, a call takes and gives the transposes of its matrices, which is how
// they lie in memory for the library. Its result is always a tuple.
inline constexpr std::string_view kTransposedPrefix = "transposed_";

bool IsLapackCall(const Instruction& op);  // In either form.
bool IsTransposedLapackCall(const Instruction& op);

// Fails with a located error if the shapes or the backend_config do not suit the routine.
absl::StatusOr<LapackDescriptor> DescribeLapackCall(const Instruction& op);

}  // namespace ferry
