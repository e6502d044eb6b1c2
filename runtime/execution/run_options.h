#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "ferry/runtime/device/stream.h"
#include "ferry/runtime/execution/trace.h"
#include "ferry/runtime/program/footprint.h"

namespace ferry {

class Peers;

// Counted over one run.
struct RunStatistics {
  int64_t device_peak_bytes = 0;  // See Footprint.
  int64_t host_peak_bytes = 0;
  int64_t h2d_bytes = 0;  // The staging of host compute included.
  int64_t d2h_bytes = 0;
  int64_t host_compute_calls = 0;
  int64_t synchronizations = 0;  // Steps for which the launching thread had to load a scalar.
  int64_t disk_peak_bytes = 0;
  int64_t disk_read_bytes = 0;
  int64_t disk_write_bytes = 0;
};

struct RunOptions {
  // The embedder's stream, as the compute lane. The run follows the work that is already on it.
  Stream* stream = nullptr;
  MemoryLimits limits;
  // Once set, no more steps are enqueued, and the run ends as cancelled.
  const std::atomic<bool>* cancel = nullptr;
  // Names each step to the vendor's profiler.
  bool profiler_ranges = false;

  // Host and simt. A seed: run the steps in a random order that the execution graph allows, with
  // random delays, and poison the bytes that are dead or not yet written.
  std::optional<uint64_t> shuffle;
  // Host and simt. Run each step alone on guarded copies of the bytes that it declares, and fail
  // if it touches others. Slow.
  bool check_uses = false;

  // Set by a run that succeeds.
  RunStatistics* statistics = nullptr;
  Trace* trace = nullptr;

  // For a program of several devices. JointRun::RunRank gives them.
  Peers* peers = nullptr;
};

}  // namespace ferry
