#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/runtime/ordering/schedule.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/uses.h"

namespace ferry {

// Follows a schedule with a vector clock for each lane, and the history of each byte. Where paths
// part it can go back, and where they meet it keeps what holds on all of them. Its errors do not
// name the step that they are about.
class RaceDetector {
 public:
  struct Snapshot;

  RaceDetector(const Program& program, const Schedule& schedule);

  // A step's waits and its uses. Then come its bodies, if any, and then its records.
  absl::Status Begin(const Step& step);
  void End(const Step& step);
  void EndIteration(int32_t loop) { ++iterations_[loop]; }

  // As much of the present state as the bodies of `step` can change.
  Snapshot Save(const Step& step);
  void Restore(const Snapshot& snapshot);
  // Goes on as if the path to `other` may have been taken instead of the present one.
  void Join(const Snapshot& other);

  absl::Status CheckResultsAreWritten();

 private:
  // For each lane, the tick of its last step that is known to be over. Each step is one tick.
  using Clock = std::array<int64_t, kLaneCount>;

  struct Access {
    int64_t tick = 0;
    const Step* step = nullptr;
  };

  // Each lane's last access, from the last write on. Only a join leaves more than one write.
  struct History {
    bool defined = false;
    std::array<Access, kStreamLaneCount> writes;
    std::array<Access, kStreamLaneCount> reads;
  };

  // What the bodies of a step can change.
  struct Reach {
    std::vector<Slice> bytes;
    std::vector<int32_t> event_slots;
  };

  const Reach& ReachOf(const Step& step);
  void AddReach(const Step& step, Reach& reach);

  Clock& clock(Lane lane) { return clocks_[IndexOf(lane)]; }
  Clock& EventSlot(int32_t event);
  Slice Locate(const Slice& slice) const;
  void Wait(Lane lane, const EventList& events);

  absl::Status BeginOnLauncher(const Step& step);
  absl::Status BeginOnStream(const Step& step);
  // `known` says which of the accesses so far are over.
  absl::Status CheckOrdered(const BufferUse& use, const Clock& known, std::string_view complaint);
  absl::Status CheckDefined(const Slice& slice);
  void Apply(const Step& step, const BufferUses& uses);

  const Program& program_;
  const Schedule& schedule_;
  int64_t tick_ = 0;
  std::array<Clock, kLaneCount> clocks_ = {};
  std::vector<Clock> event_slots_;
  std::vector<int64_t> iterations_;
  IntervalMap<History> bytes_;
  ResourceBytes resources_;
  absl::flat_hash_map<const HostCall*, Clock> started_;
  absl::flat_hash_map<const Step*, Reach> reaches_;
};

struct RaceDetector::Snapshot {
  std::array<Clock, kLaneCount> clocks;
  std::vector<std::pair<int32_t, Clock>> event_slots;
  std::vector<std::pair<Slice, History>> bytes;
};

}  // namespace ferry
