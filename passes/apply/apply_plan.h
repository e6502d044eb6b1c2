// Carries out a plan's decisions. Each fails, and changes nothing, if the module is not as the
// decision expects, since a plan may come from a file.
#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/passes/planning/plan.h"

namespace ferry {

// All of `options.plan`, if there is one. Runs on a placed and simplified module, before fusion.
absl::StatusOr<bool> ApplyPlan(Module& module, const CompileOptions& options);

// The steps of that, for the planner, which looks at the module after each.
absl::Status Apply(Module& module, const Plan::Absorption& absorption);
absl::Status Apply(Module& module, const Plan::Checkpoint& checkpoint);
absl::Status Apply(Module& module, const Plan::Replay& replay);
absl::Status Apply(Module& module, const Plan::Tiling& tiling);
absl::Status Apply(Module& module, absl::Span<const Plan::Home> homes);

}  // namespace ferry
