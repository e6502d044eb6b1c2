// Checks that running a program on several lanes gives what running its steps in order would.
// It shares no logic with the planner of waits.
#pragma once

#include "absl/status/status.h"
#include "ferry/runtime/program/footprint.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

struct Schedule;

// What needs no schedule: allocations match the signature; slices are in bounds and rotate only
// within their loops; no step touches a space that it cannot reach, or writes a constant or an
// argument that is not donated; each host call is started and then done in one sequence.
absl::Status VerifyStructure(const Program& program);

// Follows a structurally sound program with a vector clock for each lane: each conflicting pair of
// uses is ordered, nothing is read before it is written, and the results are written. A loop runs
// once more than its rings are long. Every branch is followed, and so is each exit, within those
// iterations, from a loop with no trip count.
absl::Status VerifySchedule(const Program& program, const Schedule& schedule);

// Both, on the planned schedule, for the program and its host programs; and the limits.
absl::Status VerifyProgram(const Program& program, const MemoryLimits& limits = {});

}  // namespace ferry
