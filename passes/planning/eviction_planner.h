// Walks the steps as a cache would that knows the future. When the next step does not fit, it drops
// the value with the least cost of getting it back, for its size and the time until it is read.
// A value comes back by being computed again, with whatever else that takes, or from a copy on the
// host, which costs what the link cannot move in the shadow of compute.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/passes/planning/eviction_problem.h"
#include "ferry/passes/target.h"

namespace ferry {

struct EvictionBudget {
  int64_t device_bytes = 0;  // For the computation's temporaries.
  int64_t host_bytes = 0;
  // Recomputing needs memory of its own, so the lowest peak comes from offloading all that can be.
  bool prefers_offloading = false;
  // Of the host's bytes, those that only values which cannot be computed again may take.
  int64_t reserved_host_bytes = 0;
};

struct EvictionPlan {
  struct Action {
    enum class Kind : uint8_t { kRun, kRepeat, kLoad };

    Kind kind = Kind::kRun;
    int32_t subject = 0;           // A step, or for a load a value.
    std::vector<int32_t> defined;  // The values that later steps read from this action.
    std::vector<int32_t> stored;   // Those of them that are copied to the host next.
  };

  std::vector<Action> actions;
  std::vector<int64_t> live_bytes;  // By step, without its nested computations.
  int64_t peak_bytes = 0;           // Likewise, and while values are brought back.
  int64_t host_bytes = 0;
};

// Gets as close to the budget as it can.
EvictionPlan PlanEvictions(const EvictionProblem& problem, const EvictionBudget& budget,
                           const Hardware& hardware);

}  // namespace ferry
