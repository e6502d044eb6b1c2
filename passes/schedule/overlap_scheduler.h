// The simulation with which hide-latency orders one computation under one memory budget.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/passes/schedule/overlap_problem.h"
#include "ferry/passes/target.h"

namespace ferry {

// Live device bytes that no use of memory may push the profile beyond.
struct OverlapBudget {
  int64_t for_round_trips = 0;  // Values that stay on the device.
  int64_t for_loads = 0;        // Loads that start early.
  int64_t total = 0;            // Stores that finish late.

  bool operator==(const OverlapBudget&) const = default;
};

struct OverlapSchedule {
  std::vector<int32_t> order;
  std::vector<const OverlapProblem::RoundTrip*> cancelled;
  double seconds = 0;
  int64_t peak_bytes = 0;
};

// Walks the compute steps on a simulated timeline. Before each, it finishes what is over, starts
// what could be late otherwise and fits, and waits only for the step's inputs or for memory. A step
// that waits for a sum over devices lets later ones pass, if the memory allows.
OverlapSchedule ScheduleOverlap(const OverlapProblem& problem, const OverlapBudget& budget,
                                const Hardware& hardware);

}  // namespace ferry
