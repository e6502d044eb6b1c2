#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Applies the rules in algebra/ until none matches. Each keeps every value, signed zeros included.
// Runs after normalize-layouts, since it does not keep the layouts that a bitcast would observe.
absl::StatusOr<bool> SimplifyAlgebra(Module& module);

}  // namespace ferry
