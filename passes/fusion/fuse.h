#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Groups instructions into the fusions that become generated kernels. An instruction with nothing
// to join stays as it is, and so does all that FusionBoundaries names. Runs on row-major arrays,
// after library calls are formed.
absl::StatusOr<bool> Fuse(Module& module, const CompileOptions& options);

}  // namespace ferry
