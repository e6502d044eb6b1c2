// The time that a scheduled module will take, from the cost model and the timeline simulator.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/cost/memory_usage.h"
#include "ferry/passes/options.h"

namespace ferry {

// A loop whose trip count is not known is predicted as if it had this one.
inline constexpr int64_t kAssumedTripCount = 8;
// A pipeline has settled long before this, so later iterations are extrapolated.
inline constexpr int64_t kSimulatedIterations = 16;

// One run of a computation; for a loop's body, all of its iterations.
struct Prediction {
  struct StepTime {
    const Instruction* instruction = nullptr;
    double begin = 0;
    double end = 0;
    double exposed = 0;  // How long compute waits for this step.
  };

  double seconds = 0;
  double compute_seconds = 0;           // The device's own work.
  double exposed_transfer_seconds = 0;  // Compute waits for the link.
  double exposed_host_seconds = 0;      // Compute waits for host compute.
  int64_t host_to_device_bytes = 0;
  int64_t device_to_host_bytes = 0;
  std::vector<StepTime> steps;  // For a loop's body, of its first iterations.
  double network_seconds = 0;   // In collectives, hidden or not.
  double exposed_network_seconds = 0;
  int64_t sent_bytes = 0;
};

class Predictor {
 public:
  // Both arguments must outlive it.
  Predictor(const MemoryUsage& memory, const CompileOptions& options);

  const Prediction& of(const Computation* computation) const {
    return predictions_.at(computation);
  }
  // What the step adds to the compute stream or to its engine.
  double Seconds(const Dataflow& flow, const FlowStep& step) const;

  // What the whole of `loop` would take with rings of another size.
  Prediction PredictLoop(const Instruction& loop, int32_t ring_size) const;

 private:
  friend class Simulation;

  // Of a loop's body or a conditional's slowest branch. Null for other steps.
  const Prediction* Nested(const Instruction& operation) const;

  const MemoryUsage& memory_;
  const CompileOptions& options_;
  absl::flat_hash_map<const Computation*, Prediction> predictions_;
  // By fused computation, which the copies of an unrolled loop's body share.
  absl::flat_hash_map<const Computation*, double> kernel_seconds_;
};

}  // namespace ferry
