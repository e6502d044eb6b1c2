// Chooses the emitter for a step.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "ferry/codegen/kernel_compiler.h"
#include "ferry/codegen/mlir/kernel_builder.h"

namespace ferry {

// Adds to `b` the kernels that compute `step` on b.target(). They depend only on the step's
// Fingerprint, on `shared` and on the target, so that equal steps can use the same kernels.
absl::StatusOr<KernelPlan> EmitStep(KernelBuilder& b, const Instruction& step,
                                    absl::Span<const SharedBuffer> shared);

// The scratch_bytes of that plan.
int64_t StepScratchBytes(const Instruction& step, const Target& target);

}  // namespace ferry
