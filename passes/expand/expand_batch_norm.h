#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Turns the three batch-norm operations into reductions and arithmetic, in at least f32.
absl::StatusOr<bool> ExpandBatchNorm(Module& module);

}  // namespace ferry
