// How much memory the limits leave to the planner.
#pragma once

#include <cstdint>

#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Each buffer takes a multiple of this, and moving a smaller one would gain nothing.
inline constexpr int64_t kPlanningGranule = 256;

// The bytes that a scheduled module may still put on the host.
int64_t HostRoom(const Module& module, const CompileOptions& options);

}  // namespace ferry
