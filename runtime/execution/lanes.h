#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/device/device_memory_handle.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// The streams and events of one run at a time. Each is created on first use, and kept.
class Lanes {
 public:
  explicit Lanes(Device& device) : device_(device) {}

  // Starts a run in which no slot has been recorded. `compute`, if any, is that lane's stream.
  void Begin(Stream* compute, int64_t slot_count);

  absl::StatusOr<Stream*> stream(Lane lane) {
    Stream* active = lanes_[static_cast<int>(lane)].active;
    return active != nullptr ? active : Activate(lane);
  }

  absl::Status Record(int64_t slot, Lane lane);
  // Does nothing if the lane has already waited for that record or a later one. For kLauncher it
  // is the calling thread that waits.
  absl::Status Wait(Lane lane, int64_t slot);

  // To be called for each step. Holds up a caller that is hundreds of steps ahead of the lane, so
  // that little is left to do once a run is cancelled.
  absl::Status Pace(Lane lane);

  // An event that stays the caller's until the next Begin.
  absl::StatusOr<Event*> TakeEvent();

  // Waits for the value of an integer of at most 8 bytes, which it zero-extends.
  absl::StatusOr<int64_t> ReadScalar(DeviceMemory memory);

  // Waits for a copy of `memory`, which is small, in `destination`.
  absl::Status Read(DeviceMemory memory, void* destination);

  // Waits for every lane, even after an error.
  absl::Status Drain();

 private:
  struct LaneState {
    std::unique_ptr<Stream> owned;
    Stream* active = nullptr;
    std::array<uint64_t, kLaneCount> waited = {};  // The latest serial of each other lane.
    int64_t steps = 0;
    std::unique_ptr<Event> pace_mark;
  };

  struct Slot {
    std::unique_ptr<Event> event;
    Lane lane = Lane::kCompute;
    uint64_t serial = 0;  // Of its latest record, among those of all slots and runs.
  };

  absl::StatusOr<Stream*> Activate(Lane lane);
  absl::Status EnsureEvent(std::unique_ptr<Event>& event);

  Device& device_;
  DeviceMemoryHandle staging_;  // For Read.
  std::vector<Slot> slots_;
  uint64_t serial_ = 0;
  std::vector<std::unique_ptr<Event>> loose_events_;
  size_t loose_events_taken_ = 0;
  std::array<LaneState, kLaneCount> lanes_;
};

// A device's idle Lanes, which all its programs share. Thread-safe.
class LanePool {
 public:
  static absl::StatusOr<std::unique_ptr<LanePool>> Create(Device& device);
  explicit LanePool(Device& device) : device_(device) {}

  std::unique_ptr<Lanes> Take();
  void Return(std::unique_ptr<Lanes> lanes);

 private:
  Device& device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lanes>> idle_;
};

}  // namespace ferry
