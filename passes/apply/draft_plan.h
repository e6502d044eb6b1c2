#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/passes/planning/strategy.h"

namespace ferry {

// The plan that follows from the strategy. Each decision depends on those before it, so they are
// carried out on `draft` as they are made: it ends as apply-plan would leave it.
absl::StatusOr<Plan> DraftPlan(Module& draft, const Strategy& strategy,
                               const CompileOptions& options);

}  // namespace ferry
