// The emitter for steps whose threads need nothing from each other.
#pragma once

#include "ferry/codegen/emitters/step_kernel.h"

namespace ferry {

// A kernel in which every position of the domain is computed on its own.
KernelPlan EmitLoop(KernelBuilder& b, const AnalyzedStep& step,
                    absl::Span<const SharedBuffer> shared);

}  // namespace ferry
