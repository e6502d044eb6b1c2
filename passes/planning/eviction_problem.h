// A scheduled computation as the eviction planner sees it. Steps and values are numbered as in its
// Dataflow.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/cost/prediction.h"

namespace ferry {

struct EvictionProblem {
  struct Value {
    int64_t bytes = 0;  // On the device.
    int32_t definer = -1;
    std::vector<int32_t> readers;  // In order.
    // Whether it has a temporary buffer to itself while it lives. Otherwise it is part of the
    // steps' fixed bytes.
    bool is_movable = false;
    bool is_permanent = false;  // Whether it can be read at any time, at no cost in memory.
  };

  struct Step {
    std::vector<int32_t> inputs;  // Each once.
    std::vector<int32_t> outputs;
    // Pairs (output, input) that share a buffer if nothing needs the input afterwards.
    std::vector<std::pair<int32_t, int32_t>> overwrites;
    std::optional<Engine> engine;
    double seconds = 0;
    double begin = 0;  // On a clock that counts compute alone.
    int64_t fixed_bytes = 0;
    int64_t nested_bytes = 0;  // The peak of a loop's or a conditional's computations.
    bool is_repeatable = false;
    bool is_gather = false;  // Unlike a sum, it can run ahead of its reader.
    // For a load from a donated argument, the step that overwrites what it reads.
    int32_t repeatable_until = std::numeric_limits<int32_t>::max();
  };

  // The peak that remains if every value leaves the device whenever it is not in use.
  int64_t LeastPeak() const;

  std::vector<Value> values;
  std::vector<Step> steps;
};

EvictionProblem DescribeEvictionProblem(const Dataflow& flow, const MemoryUsage& memory,
                                        const Predictor& predictor);

}  // namespace ferry
