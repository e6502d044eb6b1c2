// Moves ranges of a lowered program's host memory to the disk. Whatever used them goes through a
// ring of pinned memory instead, with reads before it and writes after.
#pragma once

#include "absl/status/statusor.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

// Fails if the spills are not what FindHostRanges allows. The ring is larger than the plan says if
// the steps in flight need more.
absl::StatusOr<Program> ApplySpills(const Program& program, const Plan::Disk& disk);

}  // namespace ferry
