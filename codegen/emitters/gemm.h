// Matrix products for a GPU that has no BLAS.
#pragma once

#include "absl/status/statusor.h"
#include "ferry/codegen/kernel_compiler.h"
#include "ferry/codegen/mlir/kernel_builder.h"

namespace ferry {

// `step` is a kGemm fusion. Each block stages panels of A and B in shared memory, and each of its
// threads keeps a small square of C in registers.
absl::StatusOr<KernelPlan> EmitGemm(KernelBuilder& b, const Instruction& step);

}  // namespace ferry
