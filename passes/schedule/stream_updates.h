#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Cuts each connected group of elementwise steps and whole-array transfers into pieces of at most
// `chunk_bytes`, so that host data passes through the device, and device data through host compute,
// a piece at a time. Cuts follow the layers of any stack that the group reads, which lets
// forward-slices and the scheduler run each piece as soon as its layer exists. Results are
// reassembled by updates in place, in the donated buffer where there is one.
absl::StatusOr<bool> StreamUpdates(Module& module, const CompileOptions& options);

}  // namespace ferry
