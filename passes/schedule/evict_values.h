#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Brings the live bytes of a scheduled module down to `device_memory_limit`, or as close as they
// go. A value that would sit idle is computed again for its next reader, loaded again if it came
// from the host, or copied to the host and back, within `host_memory_limit`. Side effects and
// updates in place never run twice. Runs before transfers become asynchronous.
absl::StatusOr<bool> EvictValues(Module& module, const CompileOptions& options);

}  // namespace ferry
