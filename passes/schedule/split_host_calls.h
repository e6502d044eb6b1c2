#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Splits a large elementwise host call into a call for each set of results that shares no array
// with the others, such as an optimizer's update of each weight, so that each can be streamed.
absl::StatusOr<bool> SplitHostCalls(Module& module, const CompileOptions& options);

}  // namespace ferry
