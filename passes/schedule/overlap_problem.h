// A scheduled computation as the latency-hiding scheduler sees it.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/cost/prediction.h"

namespace ferry {

// Nodes are numbered by their position in the schedule, where each done directly follows its start.
struct OverlapProblem {
  enum class Role : uint8_t {
    kFree,     // Takes no time, and runs as soon as it can.
    kCompute,  // Keeps its order among the others of its kind.
    kStart,
    kDone,
    kFeed,  // Compute that only all-gathers read, and that moves ahead with them.
  };

  struct HeldBuffer {
    int32_t number = 0;
    int32_t last = 0;  // The position after which the profile has it freed.
    int64_t bytes = 0;
  };

  struct Node {
    Role role = Role::kFree;
    double seconds = 0;
    int32_t input_count = 0;
    std::vector<int32_t> successors;  // By data, or by overwriting bytes that this node uses.

    // Of a start.
    Engine engine = Engine::kHostToDevice;
    int64_t early_bytes = 0;    // The device memory that it takes from then on,
    int64_t late_bytes = 0;     // and what its done keeps from being freed
    int32_t release = 0;        // after this position.
    bool is_reduction = false;  // A collective whose operand is the result of recent compute.

    // Of compute: whether later steps may pass it while it waits for such a collective, and the
    // temporaries that then live longer.
    bool may_be_passed = false;
    std::vector<HeldBuffer> reads;
  };

  // A copy to the host that nothing reads but copies back.
  struct RoundTrip {
    int32_t store = 0;
    std::vector<int32_t> loads;
    int64_t bytes = 0;
  };

  std::vector<Node> nodes;
  std::vector<RoundTrip> round_trips;  // Shortest first.
  std::vector<int64_t> profile;        // Live device bytes at each position.
};

OverlapProblem DescribeOverlapProblem(const Dataflow& flow, const MemoryUsage& memory,
                                      const Predictor& predictor);

}  // namespace ferry
