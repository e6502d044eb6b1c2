#include "ferry/passes/cost/timeline.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ferry {

bool Timeline::idle() const {
  return std::ranges::all_of(queues_, [](const auto& queue) { return queue.empty(); });
}

int32_t Timeline::Submit(Engine engine, double seconds, std::vector<int32_t> after) {
  const auto number = static_cast<int32_t>(spans_.size());
  spans_.emplace_back();
  queues_[static_cast<int>(engine)].push_back({number, seconds, std::move(after)});
  BeginReadyJobs();
  return number;
}

void Timeline::BeginReadyJobs() {
  for (int engine = 0; engine < kEngineCount; ++engine) {
    if (is_busy_[engine] || queues_[engine].empty()) continue;
    const Job& job = queues_[engine].front();
    is_busy_[engine] =
        std::ranges::all_of(job.after, [&](int32_t it) { return spans_[it].end >= 0; });
    if (is_busy_[engine]) spans_[job.number].begin = now_;
  }
}

double Timeline::Speed(Engine engine) const {
  using enum Engine;
  if (engine == kDiskRead || engine == kDiskWrite) {
    return IsBusy(kDiskRead) && IsBusy(kDiskWrite) ? 0.5 : 1;
  }
  const bool is_link = engine == kHostToDevice || engine == kDeviceToHost;
  if (!is_link || !IsBusy(kHostToDevice) || !IsBusy(kDeviceToHost)) return 1;
  const double alone =
      engine == kHostToDevice ? hardware_.host_to_device_rate : hardware_.device_to_host_rate;
  return std::min(1.0, hardware_.duplex_rate / alone);
}

double Timeline::Run(double limit) {
  std::array<double, kEngineCount> speeds = {};
  int first = -1;
  for (int engine = 0; engine < kEngineCount; ++engine) {
    if (!is_busy_[engine]) continue;
    speeds[engine] = Speed(static_cast<Engine>(engine));
    if (const double needed = queues_[engine].front().remaining / speeds[engine]; needed <= limit) {
      limit = std::max(needed, 0.0);
      first = engine;
    }
  }
  now_ += limit;
  for (int engine = 0; engine < kEngineCount; ++engine) {
    if (is_busy_[engine]) queues_[engine].front().remaining -= limit * speeds[engine];
  }
  if (first >= 0) {
    std::deque<Job>& queue = queues_[first];
    spans_[queue.front().number].end = now_;
    completions_.push_back(queue.front().number);
    queue.pop_front();
    is_busy_[first] = false;
    BeginReadyJobs();
  }
  return limit;
}

void Timeline::Advance(double seconds) {
  while (seconds > 0) seconds -= Run(seconds);
}

void Timeline::AdvanceToNextCompletion() {
  if (!idle()) Run(std::numeric_limits<double>::infinity());
}

void Timeline::WaitFor(int32_t job) {
  while (spans_[job].end < 0) AdvanceToNextCompletion();
}

}  // namespace ferry
