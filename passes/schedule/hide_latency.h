#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Moves each start as early and each done as late as is useful, by simulating the schedule under
// several memory budgets and taking the smallest that is as fast as any. Where the budget allows, a
// value that would go to the host only to come back stays on the device instead, for at most half
// of such bytes: the annotations ask for memory to be saved. The order of compute is kept.
// Without a limit, it may add a third of what the schedule needed before, or twice the largest
// transfer if that is more.
absl::StatusOr<bool> HideLatency(Module& module, const CompileOptions& options);

}  // namespace ferry
