#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Chooses how many buffers the transfers of each loop take in turn: the fewest that get the
// predicted time, within the memory limit. Because waits follow from buffer uses, a ring is all it
// takes for a load to run iterations ahead, or a store behind. Nothing is peeled, so this holds for
// any trip count, known or not. Runs on a scheduled module.
absl::StatusOr<bool> PipelineLoops(Module& module, const CompileOptions& options);

}  // namespace ferry
