#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Makes every array dense and row-major, in the header too, and keeps of its layout only whether
// it is on the host. A bitcast, the one instruction whose value depends on layouts, becomes the
// reshapes and transposes that it stands for; those on the host become host compute, if `options`
// allow it. Device hints go, as do copies within one space, which now change nothing.
//
// Runs after outline-host-compute. Returns whether the module changed.
absl::StatusOr<bool> NormalizeLayouts(Module& module, const CompileOptions& options);

}  // namespace ferry
