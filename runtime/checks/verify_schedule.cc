// VerifySchedule and VerifyProgram, of verifier.h.
#include <algorithm>
#include <vector>

#include "ferry/runtime/checks/race_detector.h"
#include "ferry/runtime/checks/verifier.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// A loop's later entries would multiply with those of the loops around it.
constexpr int kEntriesWithFullTurns = 2;

// There are exponentially many paths, so all that leave a loop or a conditional are joined into
// one.
class PathFollower {
 public:
  PathFollower(const Program& program, const Schedule& schedule)
      : schedule_(schedule),
        detector_(program, schedule),
        ring_lengths_(program.loop_count, 1),
        entries_(program.loop_count) {
    ForEachThunk(program.thunks, [&](const Thunk& thunk) {
      for (const BufferUse& use : thunk.Uses()) {
        const Rotation& rotation = use.slice.rotation;
        if (rotation.count > 1) ring_lengths_[rotation.loop] = rotation.count;
      }
    });
  }

  absl::Status Run() {
    FERRY_RETURN_IF_ERROR(Follow(schedule_.steps));
    return detector_.CheckResultsAreWritten();
  }

 private:
  absl::Status Follow(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      FERRY_RETURN_IF_ERROR(InStep(*step.thunk, detector_.Begin(step)));
      if (const std::optional<LoopTraits> loop = step.thunk->traits().loop) {
        FERRY_RETURN_IF_ERROR(FollowLoop(*loop, step));
      } else if (!step.bodies.empty()) {
        FERRY_RETURN_IF_ERROR(FollowBranches(step));
      }
      detector_.End(step);
    }
    return absl::OkStatus();
  }

  absl::Status FollowLoop(const LoopTraits& loop, const Step& step) {
    const bool is_early = entries_[loop.number]++ < kEntriesWithFullTurns;
    const int64_t most = is_early ? ring_lengths_[loop.number] + 1 : 1;
    std::vector<RaceDetector::Snapshot> exits;
    FERRY_RETURN_IF_ERROR(Follow(step.bodies[LoopTraits::kCondition]));
    for (int64_t left = std::min(loop.trip_count.value_or(most), most); left > 0; --left) {
      if (!loop.trip_count) exits.push_back(detector_.Save(step));
      FERRY_RETURN_IF_ERROR(Follow(step.bodies[LoopTraits::kBody]));
      detector_.EndIteration(loop.number);
      FERRY_RETURN_IF_ERROR(Follow(step.bodies[LoopTraits::kCondition]));
    }
    for (const RaceDetector::Snapshot& exit : exits) detector_.Join(exit);
    return absl::OkStatus();
  }

  absl::Status FollowBranches(const Step& step) {
    const RaceDetector::Snapshot entry = detector_.Save(step);
    FERRY_RETURN_IF_ERROR(Follow(step.bodies.front()));
    for (size_t i = 1; i < step.bodies.size(); ++i) {
      const RaceDetector::Snapshot earlier = detector_.Save(step);
      detector_.Restore(entry);
      FERRY_RETURN_IF_ERROR(Follow(step.bodies[i]));
      detector_.Join(earlier);
    }
    return absl::OkStatus();
  }

  const Schedule& schedule_;
  RaceDetector detector_;
  std::vector<int32_t> ring_lengths_;  // For each loop.
  std::vector<int64_t> entries_;       // Into each loop, so far.
};

}  // namespace

absl::Status VerifySchedule(const Program& program, const Schedule& schedule) {
  return PathFollower(program, schedule).Run();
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
