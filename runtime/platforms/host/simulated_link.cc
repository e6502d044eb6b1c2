#include "ferry/runtime/platforms/host/simulated_link.h"

#include <algorithm>
#include <utility>

namespace ferry {

SimulatedLink::Clock::time_point SimulatedLink::Book(int64_t bytes, Clock::time_point enqueued,
                                                     Clock::time_point now) {
  const std::chrono::duration<double> duration(static_cast<double>(bytes) / bytes_per_second_);
  const std::scoped_lock lock(mutex_);
  const Clock::time_point start =
      std::max({free_at_, enqueued, now - std::exchange(overslept_, {})});
  free_at_ = start + std::chrono::round<Clock::duration>(duration);
  return free_at_;
}

void SimulatedLink::Complete(Clock::time_point deadline, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  overslept_ = now - deadline;
}

}  // namespace ferry
