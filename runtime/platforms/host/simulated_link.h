#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

namespace ferry {

// The timetable of one direction of a link that carries one copy at a time. It reads no clock
// itself. Thread-safe.
class SimulatedLink {
 public:
  using Clock = std::chrono::steady_clock;

  explicit SimulatedLink(double bytes_per_second) : bytes_per_second_(bytes_per_second) {}

  // When a copy will be over that was enqueued at `enqueued` and is ready `now`. It is let off the
  // time by which the last copy overslept, so that such errors do not add up.
  Clock::time_point Book(int64_t bytes, Clock::time_point enqueued, Clock::time_point now);

  // The copy that was booked until `deadline` is over `now`.
  void Complete(Clock::time_point deadline, Clock::time_point now);

 private:
  const double bytes_per_second_;
  std::mutex mutex_;
  Clock::time_point free_at_;
  Clock::duration overslept_{};
};

}  // namespace ferry
