// The emitter for sorts.
#pragma once

#include "ferry/codegen/emitters/emit.h"

namespace ferry {

// A lone sort, always stable, in place: its results are the buffers of its operands.
absl::StatusOr<KernelPlan> EmitSort(KernelBuilder& b, const Instruction& sort);
int64_t SortScratchBytes(const Instruction& sort, const Target& target);

}  // namespace ferry
