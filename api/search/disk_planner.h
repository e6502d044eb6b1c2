// Fits a lowered program into the host's limit by giving the disk what is used least.
#pragma once

#include "absl/status/statusor.h"
#include "ferry/api/search/plan_trials.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

// `program` was lowered from `module`. There are no spills if it fits as it is. Resource exhausted,
// with a limit that would do, if the host's or the disk's is too small.
absl::StatusOr<Plan::Disk> FitWithDisk(const Module& module, const Program& program,
                                       const CompileOptions& options);

// Times trials with their spills, whatever the disk's limit. Those that cannot be spilled come
// last, in the order of the host memory that they need.
TrialTimer TimerWithDisk(CompileOptions options);

}  // namespace ferry
