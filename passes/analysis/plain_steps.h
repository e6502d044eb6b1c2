#pragma once

#include "absl/status/status.h"
#include "ferry/ir/module.h"

namespace ferry {

// Fails unless the module is in the form that buffers/dataflow.h describes, as the earlier passes
// leave it: calls are inlined, each loop and branch computation has one caller, fusions and host
// calls take and give arrays, and an async-start wraps one transfer, host call or collective.
absl::Status ExpectPlainSteps(const Module& module);

}  // namespace ferry
