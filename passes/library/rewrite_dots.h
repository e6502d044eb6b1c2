#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Turns each floating-point or complex dot into a kGemm fusion, converting types that a BLAS lacks.
// A product with a vector, or over a single term, becomes a multiply and a reduce, which fuse with
// their neighbours. Integer dots stay for the loop emitter, as do the CPU's matrix products without
// `options.use_blas`. All arrays must be row-major.
absl::StatusOr<bool> RewriteDots(Module& module, const CompileOptions& options);

}  // namespace ferry
