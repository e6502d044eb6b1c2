#pragma once

#include <string>
#include <vector>

#include "ferry/runtime/program/thunk.h"

namespace ferry {

// When one execution of a step ran, from the start of its run. Host programs are on the lane
// kHostCompute, and the launching thread's waits for scalars on kLauncher.
struct TraceSpan {
  std::string name;
  std::string description;
  Lane lane = Lane::kCompute;
  double start_ms = 0;
  double end_ms = 0;
};

using Trace = std::vector<TraceSpan>;

// JSON that Perfetto and chrome://tracing open, with a track for each lane.
std::string ToChromeTrace(const Trace& trace);

}  // namespace ferry
