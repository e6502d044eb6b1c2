#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Moves the widening of quantised arrays to where they are used: into loops, past slices, and from
// a forward scan's stack to the backward scan. What lives long, or crosses the link, is then the
// narrow form. Runs on flat, simplified loops.
absl::StatusOr<bool> SinkDequantization(Module& module, const CompileOptions& options);

// Only the move into loops. Leaves the loops' old slots unread, for dce.
bool SinkDequantizationIntoLoops(Computation& computation, const CompileOptions& options);

}  // namespace ferry
