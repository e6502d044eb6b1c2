#pragma once

#include "absl/status/status.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Tells the user of host compute that they did not ask for: one warning for each connected region
// of `marked`, at the instruction that reads the largest host array. An error instead, if `options`
// forbid it. Reshapes do not count, since on the host they are views.
absl::Status ReportHostCompute(InstructionSpan marked, const CompileOptions& options);

}  // namespace ferry
