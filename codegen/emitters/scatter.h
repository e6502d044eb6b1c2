// The emitter for scatters.
#pragma once

#include "ferry/codegen/emitters/emit.h"

namespace ferry {

// A lone scatter, which updates its results in place: they are the buffers of its first operands.
absl::StatusOr<KernelPlan> EmitScatter(KernelBuilder& b, const Instruction& scatter);
int64_t ScatterScratchBytes(const Instruction& scatter, const Target& target);

}  // namespace ferry
