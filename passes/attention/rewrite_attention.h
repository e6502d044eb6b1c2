#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Gives each attention operation the form in which it will run, and notes which. One that a library
// takes stays, though for cuDNN its mask becomes a bias. Any other becomes a loop over blocks.
// Runs after the plan, and before rewrite-dots.
absl::StatusOr<bool> RewriteAttention(Module& module, const CompileOptions& options);

}  // namespace ferry
