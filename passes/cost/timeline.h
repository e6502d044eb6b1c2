// A simulated clock for the compute stream, with the engines that work beside it.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/target.h"

namespace ferry {

// Each engine runs its jobs in order. The link's two directions slow each other down, and the
// disk's share its time.
class Timeline {
 public:
  explicit Timeline(const Hardware& hardware) : hardware_(hardware) {}

  double now() const { return now_; }
  bool idle() const;

  // `seconds` is what the job would take alone. It does not begin before the earlier jobs `after`
  // are over. Returns its number, counting from 0.
  int32_t Submit(Engine engine, double seconds, std::vector<int32_t> after = {});

  void Advance(double seconds);
  void AdvanceToNextCompletion();
  void WaitFor(int32_t job);

  struct Span {
    double begin = -1;
    double end = -1;  // Negative until the job is over.
  };
  const Span& span(int32_t job) const { return spans_[job]; }
  const std::vector<int32_t>& completions() const { return completions_; }  // In order.

 private:
  struct Job {
    int32_t number;
    double remaining;
    std::vector<int32_t> after;
  };

  // Begins the jobs that are first in their queues and wait for nothing.
  void BeginReadyJobs();
  bool IsBusy(Engine engine) const { return is_busy_[static_cast<int>(engine)]; }
  double Speed(Engine engine) const;
  // Runs until a job is over or `limit` has passed, and returns the time taken.
  double Run(double limit);

  const Hardware& hardware_;
  double now_ = 0;
  std::array<std::deque<Job>, kEngineCount> queues_;
  std::array<bool, kEngineCount> is_busy_ = {};
  std::vector<Span> spans_;
  std::vector<int32_t> completions_;
};

}  // namespace ferry
