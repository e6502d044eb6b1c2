#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/runtime/device/stream.h"
#include "ferry/runtime/execution/trace.h"

namespace ferry {

// Measures the timeline of one run. Thread-safe.
class Tracer {
 public:
  // Time starts once `stream` has done its work so far.
  absl::Status Start(Stream& stream);

  // Times what `enqueue` adds to `stream`.
  absl::Status OnStream(const Thunk& thunk, Lane lane, Stream& stream,
                        absl::FunctionRef<absl::Status()> enqueue);
  // Times `work` itself.
  absl::Status OnThisThread(const Thunk& thunk, Lane lane, absl::FunctionRef<absl::Status()> work);

  // Needs all the work to be over.
  absl::StatusOr<Trace> Finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Measurement {
    const Thunk* thunk;
    Lane lane;
    std::unique_ptr<Event> start;  // Either two events, or two times.
    std::unique_ptr<Event> end;
    double start_ms = 0;
    double end_ms = 0;
  };

  double NowMs() const;
  void Add(Measurement measurement);

  std::unique_ptr<Event> origin_;
  Clock::time_point origin_time_;
  std::mutex mutex_;
  std::vector<Measurement> measurements_;
};

}  // namespace ferry
