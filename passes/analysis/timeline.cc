#include "ferry/passes/analysis/timeline.h"

#include <algorithm>
#include <limits>

namespace ferry {
namespace {

constexpr int kToDevice = static_cast<int>(Engine::kHostToDevice);
constexpr int kToHost = static_cast<int>(Engine::kDeviceToHost);

}  // namespace

bool Timeline::idle() const {
  return std::ranges::all_of(queues_, [](const auto& queue) { return queue.empty(); });
}

int32_t Timeline::Submit(Engine engine, double seconds) {
  const auto number = static_cast<int32_t>(spans_.size());
  std::deque<Job>& queue = queues_[static_cast<int>(engine)];
  spans_.push_back({.begin = queue.empty() ? now_ : -1});
  queue.push_back({number, seconds});
  return number;
}

double Timeline::Speed(int engine) const {
  const bool is_link = engine == kToDevice || engine == kToHost;
  if (!is_link || queues_[kToDevice].empty() || queues_[kToHost].empty()) return 1;
  const double alone =
      engine == kToDevice ? hardware_.host_to_device_rate : hardware_.device_to_host_rate;
  return std::min(1.0, hardware_.duplex_rate / alone);
}

double Timeline::Run(double limit) {
  std::array<double, kEngineCount> speeds = {};
  int first = -1;
  for (int engine = 0; engine < kEngineCount; ++engine) {
    if (queues_[engine].empty()) continue;
    speeds[engine] = Speed(engine);
    if (const double needed = queues_[engine].front().remaining / speeds[engine]; needed <= limit) {
      limit = std::max(needed, 0.0);
      first = engine;
    }
  }
  now_ += limit;
  for (int engine = 0; engine < kEngineCount; ++engine) {
    if (!queues_[engine].empty()) queues_[engine].front().remaining -= limit * speeds[engine];
  }
  if (first >= 0) {
    std::deque<Job>& queue = queues_[first];
    spans_[queue.front().number].end = now_;
    completions_.push_back(queue.front().number);
    queue.pop_front();
    if (!queue.empty()) spans_[queue.front().number].begin = now_;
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
