#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// While the memory from a forward loop to its backward loop is over `device_memory_limit`, moves
// the stacks between them to the host, so that each update is a store and each slice a load. Runs
// on a scheduled module, and so on the loops that were too long to unroll.
absl::StatusOr<bool> OffloadStacks(Module& module, const CompileOptions& options);

}  // namespace ferry
