// Thunks in the order of their launch, and the events that order them across lanes.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// The lanes that are streams come first.
inline constexpr int kStreamLaneCount = static_cast<int>(Lane::kLauncher);

constexpr int IndexOf(Lane lane) { return static_cast<int>(lane); }

// A wait for an event is for its most recent record, and does nothing if the run has made none.
// An event that rotates is a ring of `count`, and both use the slot that its loop's slices are in.
struct PlannedEvent {
  Lane lane = Lane::kCompute;
  int32_t loop = -1;
  int32_t count = 1;
  int32_t first_slot = 0;
};

// Indices of Schedule::events.
using EventList = absl::InlinedVector<int32_t, 2>;

struct Step {
  const Thunk* thunk = nullptr;
  Lane lane = Lane::kCompute;
  bool has_loads = false;
  EventList load_waits;  // The launching thread's, before it reads the thunk's Loads().
  EventList waits;       // The lane's, before the thunk.
  EventList records;     // After the thunk and its bodies, each on its own lane.
  std::vector<std::vector<Step>> bodies;
};

struct Schedule {
  std::vector<Step> steps;
  std::vector<PlannedEvent> events;
  int32_t slot_count = 0;
  bool compute_only = true;  // Whether no step has a load or is on another stream.
};

// Without waits or bodies.
Step StepOf(const Thunk& thunk);
// Without waits, and in their own order.
std::vector<Step> StepsOf(const ThunkSequence& thunks);

// Adds the records and waits that order each pair of conflicting uses, and leaves out those that
// others imply. Loops and branches are no barriers: a step waits for the last conflicting step of
// each other lane, be that before the loop, in the previous iteration or, between rotating slices,
// one turn of the ring ago. The thunks must pass VerifyStructure and outlive the result.
Schedule PlanWaits(std::vector<Step> steps);

}  // namespace ferry
