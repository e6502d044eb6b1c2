#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Puts transposes around JAX's LAPACK calls, so that their matrices are column-major, and has them
// work in place. See ir/lapack_calls.h.
absl::StatusOr<bool> RewriteLapackCalls(Module& module, const CompileOptions& options);

}  // namespace ferry
