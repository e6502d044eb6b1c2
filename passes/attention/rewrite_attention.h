#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Expands the attention operations that no library takes, and notes the form of each.
absl::StatusOr<bool> RewriteAttention(Module& module, const CompileOptions& options);

}  // namespace ferry
