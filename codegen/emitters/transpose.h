// The emitter for steps with tiled transposes.
#pragma once

#include "ferry/codegen/emitters/step_kernel.h"

namespace ferry {

// A kernel that passes its transposes through tiles in fast memory, so that what comes before them
// reads in order, and what comes after them writes in order.
KernelPlan EmitTranspose(KernelBuilder& b, const AnalyzedStep& step,
                         absl::Span<const SharedBuffer> shared);

}  // namespace ferry
