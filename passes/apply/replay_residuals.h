#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Where a forward scan stacks residuals for a backward scan, stacks the values that are cheapest at
// `memory_price` instead, and has the backward body compute the residuals from those. The result is
// what jax.checkpoint gives with the best policy. Stacks on the host are the user's, and stay.
// Runs on flat, simplified loops, before fusion. Does nothing without a price.
absl::StatusOr<bool> ReplayResiduals(Module& module, const CompileOptions& options);

}  // namespace ferry
