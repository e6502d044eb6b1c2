#include "ferry/passes/schedule/overlap_scheduler.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/cost/timeline.h"
#include "ferry/support/range_max_tree.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

using Role = OverlapProblem::Role;

// Loads are timed as if they took this much longer, to absorb a busy link and errors in the model.
constexpr double kSafetyFactor = 2;
// Independent work that is further away than this many waiting steps is not looked for.
constexpr size_t kMostPassed = 32;

class OverlapScheduler {
 public:
  OverlapScheduler(const OverlapProblem& problem, const OverlapBudget& budget,
                   const Hardware& hardware)
      : problem_(problem),
        nodes_(problem.nodes),
        budget_(budget),
        timeline_(hardware),
        memory_(problem.profile),
        states_(nodes_.size()) {}

  OverlapSchedule Run() && {
    CancelRoundTrips();
    SetDeadlines();
    for (int32_t id = 0; id < nodes_.size(); ++id) {
      states_[id].missing = nodes_[id].input_count;
      if (nodes_[id].input_count == 0) unblocked_.push_back(id);
      // A job holds its operands while it waits for its turn, too.
      if (nodes_[id].late_bytes > 0 && !states_[id].cancelled) {
        releases_.emplace(nodes_[id].release, id);
      }
    }
    for (; position_ < nodes_.size(); ++position_) {
      const Role role = nodes_[position_].role;
      // A feed that has not gone ahead is compute like any other.
      if (role == Role::kCompute || (role == Role::kFeed && !states_[position_].is_emitted))
        Compute();
    }
    for (Dispatch(); !timeline_.idle(); Dispatch()) timeline_.AdvanceToNextCompletion();
    FERRY_CHECK(result_.order.size() == nodes_.size());
    result_.seconds = timeline_.now();
    return std::move(result_);
  }

 private:
  struct State {
    int32_t missing = 0;
    bool cancelled = false;
    bool holds_memory = false;
    bool is_emitted = false;
    bool is_behind_reduction = false;
    double latest_start = 0;  // On a clock that counts compute alone.
  };

  void CancelRoundTrips() {
    int64_t allowance = 0;
    for (const OverlapProblem::RoundTrip& trip : problem_.round_trips) allowance += trip.bytes;
    allowance /= 2;
    for (const OverlapProblem::RoundTrip& trip : problem_.round_trips) {
      // An argument's memory is never freed, so keeping it costs nothing.
      const int32_t from = std::min(nodes_[trip.store].release + 1, trip.loads.back());
      if (trip.bytes > allowance ||
          memory_.Max(from, trip.loads.back()) + trip.bytes > budget_.for_round_trips) {
        continue;
      }
      allowance -= trip.bytes;
      memory_.Add(from, trip.loads.back(), trip.bytes);
      states_[trip.store].cancelled = true;
      for (const int32_t load : trip.loads) states_[load].cancelled = true;
      result_.cancelled.push_back(&trip);
    }
  }

  // Working backwards, each job must be over when it is needed and when the next one must start.
  void SetDeadlines() {
    double clock = 0;
    std::array<double, kEngineCount> next_start = {};
    // A job that an all-gather waits for is due when that one is.
    std::vector<double> gather_due(nodes_.size());
    for (int32_t id = static_cast<int32_t>(nodes_.size()) - 1; id >= 0; --id) {
      const OverlapProblem::Node& node = nodes_[id];
      if (node.role == Role::kCompute) {
        clock -= node.seconds;
        continue;
      }
      double due = 0;
      for (const int32_t successor : node.successors) due = std::min(due, gather_due[successor]);
      if (node.role == Role::kFree || node.role == Role::kDone) gather_due[id] = due;
      if ((node.role != Role::kStart && node.role != Role::kFeed) || states_[id].cancelled)
        continue;
      double& next = next_start[static_cast<int>(node.engine)];
      states_[id].latest_start = next = std::min({next, clock, due}) - kSafetyFactor * node.seconds;
      if (node.role == Role::kFeed || (node.engine == Engine::kNetwork && !node.is_reduction)) {
        gather_due[id] = next;
      }
    }
    compute_clock_ = clock;
  }

  void Emit(int32_t id) {
    result_.order.push_back(id);
    states_[id].is_emitted = true;
    for (const int32_t successor : nodes_[id].successors) {
      if (--states_[successor].missing == 0) unblocked_.push_back(successor);
    }
  }

  void Start(int32_t id) {
    const OverlapProblem::Node& node = nodes_[id];
    Emit(id);
    if (states_[id].cancelled) {
      Emit(id + 1);
      return;
    }
    if (id > position_) memory_.Add(position_, id, node.early_bytes);
    if (node.role == Role::kFeed) return timeline_.Advance(node.seconds);
    timeline_.Submit(node.engine, node.seconds);
    jobs_.push_back(id);
    if (node.is_reduction) MarkFollowers(id);
  }

  // Up to the next compute steps.
  void MarkFollowers(int32_t first) {
    for (std::vector<int32_t> pending = {first}; !pending.empty();) {
      const int32_t id = pending.back();
      pending.pop_back();
      for (const int32_t next : nodes_[id].successors) {
        const bool is_new = !std::exchange(states_[next].is_behind_reduction, true);
        if (is_new && nodes_[next].role != Role::kCompute) pending.push_back(next);
      }
    }
  }

  // What the profile has freed, and steps that have been passed still need.
  int64_t PassedBytes() const {
    if (passed_.empty()) return 0;
    absl::flat_hash_set<int32_t> counted;
    int64_t bytes = 0;
    for (const int32_t id : passed_) {
      for (const OverlapProblem::HeldBuffer& buffer : nodes_[id].reads) {
        if (buffer.last <= position_ && counted.insert(buffer.number).second) bytes += buffer.bytes;
      }
    }
    return bytes;
  }

  int64_t HeldBytes() const { return held_bytes_ + PassedBytes(); }

  bool TryToPass() {
    const State& state = states_[position_];
    if (state.missing == 0 || !state.is_behind_reduction || !nodes_[position_].may_be_passed ||
        passed_.size() == kMostPassed) {
      return false;
    }
    passed_.insert(position_);
    if (LiveBytes() > budget_.total) {
      passed_.erase(position_);
      return false;
    }
    MarkFollowers(position_);
    return true;
  }

  void Finish(int32_t start) {
    if (states_[start].holds_memory) held_bytes_ -= nodes_[start].late_bytes;
    releases_.erase({nodes_[start].release, start});
    Emit(start + 1);
  }

  bool ShouldStart(int32_t id) {
    const OverlapProblem::Node& node = nodes_[id];
    if (id < position_ || node.early_bytes == 0) return true;
    return states_[id].latest_start <= compute_clock_ + nodes_[position_].seconds &&
           memory_.Max(position_, id) + HeldBytes() + node.early_bytes <= budget_.for_loads;
  }

  void Unblock(int32_t id) {
    const OverlapProblem::Node& node = nodes_[id];
    if (node.role == Role::kFree) {
      Emit(id);
    } else if (node.role == Role::kStart && states_[id].cancelled) {
      Start(id);
    } else if (passed_.erase(id) > 0) {
      Emit(id);
      timeline_.Advance(node.seconds);
    } else if (node.role == Role::kStart || (node.role == Role::kFeed && id != position_)) {
      startable_[static_cast<int>(node.engine)].insert(id);
    }
  }

  // Does all that can be done at this moment.
  void Dispatch() {
    do {
      while (finished_ < timeline_.completions().size()) {
        Finish(jobs_[timeline_.completions()[finished_++]]);
      }
      for (size_t next = 0; next < unblocked_.size();) Unblock(unblocked_[next++]);
      unblocked_.clear();
      while (!releases_.empty() && releases_.begin()->first < position_) {
        const int32_t id = releases_.extract(releases_.begin()).value().second;
        states_[id].holds_memory = true;
        held_bytes_ += nodes_[id].late_bytes;
      }
      for (std::set<int32_t>& queue : startable_) {
        while (!queue.empty() && ShouldStart(*queue.begin())) {
          Start(queue.extract(queue.begin()).value());
        }
      }
    } while (!unblocked_.empty() || finished_ < timeline_.completions().size());
  }

  int64_t LiveBytes() { return memory_.Max(position_, position_ + 1) + HeldBytes(); }

  void Compute() {
    const bool is_feed = nodes_[position_].role == Role::kFeed;
    if (is_feed) startable_[static_cast<int>(Engine::kCompute)].erase(position_);
    const double seconds = is_feed ? 0 : nodes_[position_].seconds;  // On the deadlines' clock.
    Dispatch();
    while (states_[position_].missing > 0 || (HeldBytes() > 0 && LiveBytes() > budget_.total)) {
      if (TryToPass()) {
        compute_clock_ += seconds;
        return;
      }
      FERRY_CHECK(!timeline_.idle());
      timeline_.AdvanceToNextCompletion();
      Dispatch();
    }
    result_.peak_bytes = std::max(result_.peak_bytes, LiveBytes());
    Emit(position_);
    timeline_.Advance(nodes_[position_].seconds);
    compute_clock_ += seconds;
  }

  const OverlapProblem& problem_;
  const std::vector<OverlapProblem::Node>& nodes_;
  OverlapBudget budget_;
  Timeline timeline_;
  RangeMaxTree memory_;
  std::vector<State> states_;

  int32_t position_ = 0;
  double compute_clock_ = 0;
  std::vector<int32_t> unblocked_;
  std::array<std::set<int32_t>, kEngineCount> startable_;
  std::vector<int32_t> jobs_;  // The start of each of the timeline's jobs.
  size_t finished_ = 0;
  std::set<std::pair<int32_t, int32_t>> releases_;  // Of unfinished jobs whose operands are live.
  int64_t held_bytes_ = 0;                          // Only because jobs are not over.
  std::set<int32_t> passed_;  // Compute steps before the position that have not run.
  OverlapSchedule result_;
};

}  // namespace

OverlapSchedule ScheduleOverlap(const OverlapProblem& problem, const OverlapBudget& budget,
                                const Hardware& hardware) {
  return OverlapScheduler(problem, budget, hardware).Run();
}

}  // namespace ferry
