#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "ferry/runtime/execution/interval_map.h"
#include "ferry/runtime/execution/schedule.h"
#include "ferry/runtime/execution/uses.h"
#include "ferry/runtime/program.h"
#include "ferry/runtime/thunks/host_execute.h"

namespace ferry {

// Follows one path through a schedule with a vector clock for each lane, and the history of each
// byte. Its errors do not name the step that they are about.
class RaceDetector {
 public:
  RaceDetector(const Program& program, const Schedule& schedule);

  // A step's waits and its uses. Then come its bodies, if any, and then its records.
  absl::Status Begin(const Step& step);
  void End(const Step& step);
  void EndIteration(int32_t loop) { ++iterations_[loop]; }

  absl::Status CheckResultsAreWritten();

 private:
  // For each lane, the tick of its last step that is known to be over. Each step is one tick.
  using Clock = std::array<int64_t, kLaneCount>;

  struct Access {
    int64_t tick = 0;
    const Step* step = nullptr;
  };

  struct History {
    bool defined = false;
    Access write;
    std::array<Access, kStreamLaneCount> reads;  // Each lane's last, since the write.
  };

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
};

}  // namespace ferry
