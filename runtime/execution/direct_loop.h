// On the CPU a tiny kernel takes far less time than queueing it does. So a loop that needs only the
// compute lane becomes one task there, which calls its kernels at addresses worked out beforehand.
#pragma once

#include <atomic>

#include "absl/types/span.h"
#include "ferry/runtime/execution/loaded_program.h"
#include "ferry/runtime/program/run_state.h"

namespace ferry {

// What the steps within such a loop ask of the other lanes, for the loop to do as a whole.
struct DirectLoopOrder {
  EventList waits;    // The compute lane's, before the loop.
  EventList records;  // After it.
  // The schedule counts on the launching thread having waited for the loop's loads.
  bool has_loads = false;
};

// Unset unless `step` is a loop that can run as one task.
std::optional<DirectLoopOrder> AsDirectLoop(const LoadedProgram& loaded, const Step& step);

// Enqueues that task. `memories` are the run's allocations, and `loops` the state of the loops
// around this one; both are copied. The task ends as cancelled once `cancel`, if any, is set.
absl::Status EnqueueDirectLoop(const LoadedProgram& loaded, const Step& loop,
                               absl::Span<const DeviceMemory> memories,
                               absl::Span<const LoopState> loops, const std::atomic<bool>* cancel,
                               Stream& stream);

}  // namespace ferry
