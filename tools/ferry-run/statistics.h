// What --stats writes.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "ferry/passes/planning/plan.h"
#include "ferry/runtime/execution/run_options.h"

namespace ferry {

struct Statistics {
  std::string platform;
  std::string device;
  double compile_ms = 0;  // From text to ready to run.
  bool cache_hit = false;
  std::vector<double> run_times_ms;
  RunStatistics run;   // Its peaks are the plan's.
  Footprint measured;  // The allocators' peaks.
  Plan plan;
};

std::string ToJson(const Statistics& statistics);

class Stopwatch {
 public:
  double Milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace ferry
