#include <algorithm>
#include <random>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/runtime/execution/errors.h"
#include "ferry/runtime/execution/race_detector.h"
#include "ferry/runtime/execution/verifier.h"
#include "ferry/runtime/thunks/control_flow.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// There are exponentially many paths, so a program that has a choice is followed on the least
// number, and on up to the most while that leaves a branch untaken.
constexpr int kLeastPaths = 4;
constexpr int kMostPaths = 32;

// A loop's later entries would multiply with those of the loops around it.
constexpr int kEntriesWithFullTurns = 2;

class PathExplorer {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the verdict must repeat.
  PathExplorer(const Program& program, const Schedule& schedule)
      : program_(program), schedule_(schedule), ring_lengths_(program.loop_count, 1) {
    ForEachThunk(program.thunks, [&](const Thunk& thunk) {
      for (const BufferUse& use : thunk.Uses()) {
        const Rotation& rotation = use.slice.rotation;
        if (rotation.count > 1) ring_lengths_[rotation.loop] = rotation.count;
      }
    });
  }

  absl::Status Run() {
    do {
      RaceDetector detector(program_, schedule_);
      entries_.assign(program_.loop_count, 0);
      FERRY_RETURN_IF_ERROR(Follow(schedule_.steps, detector));
      FERRY_RETURN_IF_ERROR(detector.CheckResultsAreWritten());
    } while (had_choice_ && ++path_ < (untaken_branches_ > 0 ? kMostPaths : kLeastPaths));
    return absl::OkStatus();
  }

 private:
  absl::Status Follow(const std::vector<Step>& steps, RaceDetector& detector) {
    for (const Step& step : steps) {
      FERRY_RETURN_IF_ERROR(InStep(*step.thunk, detector.Begin(step)));
      if (const auto* loop = dynamic_cast<const WhileThunk*>(step.thunk)) {
        FERRY_RETURN_IF_ERROR(FollowLoop(*loop, step, detector));
      } else if (!step.bodies.empty()) {
        FERRY_RETURN_IF_ERROR(Follow(step.bodies[ChooseBranch(step)], detector));
      }
      detector.End(step);
    }
    return absl::OkStatus();
  }

  absl::Status FollowLoop(const WhileThunk& loop, const Step& step, RaceDetector& detector) {
    for (int64_t left = ChooseTripCount(loop); left > 0; --left) {
      for (const std::vector<Step>& body : step.bodies) {
        FERRY_RETURN_IF_ERROR(Follow(body, detector));
      }
      detector.EndIteration(loop.number());
    }
    return Follow(step.bodies[WhileThunk::kCondition], detector);
  }

  // The first path takes all loops round their rings, the second none that data ends.
  int64_t ChooseTripCount(const WhileThunk& loop) {
    const bool is_early = entries_[loop.number()]++ < kEntriesWithFullTurns;
    const int64_t most = is_early ? ring_lengths_[loop.number()] + 1 : 1;
    if (loop.trip_count()) return std::min(*loop.trip_count(), most);
    had_choice_ = true;
    if (path_ == 1) return 0;
    return path_ == 0 ? most : static_cast<int64_t>(random_() % (most + 1));
  }

  // Each branch in turn, and then any.
  size_t ChooseBranch(const Step& step) {
    had_choice_ = true;
    const size_t count = step.bodies.size();
    const size_t visit = visits_[&step]++;
    if (visit >= count) return random_() % count;
    untaken_branches_ += visit == 0 ? static_cast<int64_t>(count) - 1 : -1;
    return visit;
  }

  const Program& program_;
  const Schedule& schedule_;
  std::vector<int32_t> ring_lengths_;  // For each loop.
  std::vector<int64_t> entries_;       // Into each loop, on this path.
  absl::flat_hash_map<const Step*, size_t> visits_;
  int64_t untaken_branches_ = 0;
  bool had_choice_ = false;
  int path_ = 0;
  std::mt19937 random_;
};

}  // namespace

absl::Status VerifySchedule(const Program& program, const Schedule& schedule) {
  return PathExplorer(program, schedule).Run();
}

absl::Status VerifyProgram(const Program& program, const MemoryLimits& limits) {
  FERRY_RETURN_IF_ERROR(VerifyStructure(program));
  FERRY_RETURN_IF_ERROR(VerifySchedule(program, PlanWaits(StepsOf(program.thunks))));
  for (const auto& callee : HostPrograms(program)) {
    FERRY_RETURN_IF_ERROR(
        WithContext(Cat("host program '", callee->name, "'"), VerifyProgram(*callee)));
  }
  return CheckLimits(FootprintOf(program), limits);
}

}  // namespace ferry
