#include "ferry/runtime/execution/lanes.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "ferry/runtime/ordering/schedule.h"

namespace ferry {
namespace {

// The launching thread stays between one and two of these ahead of a lane that cannot keep up.
constexpr int64_t kPaceSteps = 512;

}  // namespace

void Lanes::Begin(Stream* compute, int64_t slot_count) {
  if (std::ssize(slots_) < slot_count) slots_.resize(slot_count);
  for (LaneState& lane : lanes_) {
    lane.active = nullptr;
    lane.waited.fill(serial_);
    lane.steps = 0;
  }
  lanes_[IndexOf(Lane::kCompute)].active = compute;
  loose_events_taken_ = 0;
}

absl::StatusOr<Stream*> Lanes::Activate(Lane lane) {
  LaneState& state = lanes_[IndexOf(lane)];
  if (state.owned == nullptr) {
    FERRY_ASSIGN_OR_RETURN(state.owned, device_.CreateStream());
  }
  state.active = state.owned.get();
  return state.active;
}

absl::Status Lanes::EnsureEvent(std::unique_ptr<Event>& event) {
  if (event == nullptr) {
    FERRY_ASSIGN_OR_RETURN(event, device_.CreateEvent(/*for_timing=*/false));
  }
  return absl::OkStatus();
}

absl::Status Lanes::Record(int64_t slot, Lane lane) {
  Slot& state = slots_[slot];
  FERRY_RETURN_IF_ERROR(EnsureEvent(state.event));
  FERRY_ASSIGN_OR_RETURN(Stream * source, stream(lane));
  state.lane = lane;
  state.serial = ++serial_;
  return source->Record(*state.event);
}

absl::Status Lanes::Wait(Lane lane, int64_t slot) {
  const Slot& state = slots_[slot];
  uint64_t& waited = lanes_[IndexOf(lane)].waited[IndexOf(state.lane)];
  if (state.serial <= waited) return absl::OkStatus();
  waited = state.serial;
  if (lane == Lane::kLauncher) return state.event->Synchronize();
  FERRY_ASSIGN_OR_RETURN(Stream * waiter, stream(lane));
  return waiter->Wait(*state.event);
}

absl::Status Lanes::Pace(Lane lane) {
  LaneState& state = lanes_[IndexOf(lane)];
  if (++state.steps % kPaceSteps != 0) return absl::OkStatus();
  FERRY_RETURN_IF_ERROR(EnsureEvent(state.pace_mark));
  if (state.steps > kPaceSteps) FERRY_RETURN_IF_ERROR(state.pace_mark->Synchronize());
  return state.active->Record(*state.pace_mark);
}

absl::StatusOr<Event*> Lanes::TakeEvent() {
  if (loose_events_taken_ == loose_events_.size()) loose_events_.emplace_back();
  std::unique_ptr<Event>& event = loose_events_[loose_events_taken_++];
  FERRY_RETURN_IF_ERROR(EnsureEvent(event));
  return event.get();
}

absl::StatusOr<int64_t> Lanes::ReadScalar(DeviceMemory memory) {
  static_assert(std::endian::native == std::endian::little);
  int64_t value = 0;
  FERRY_RETURN_IF_ERROR(Read(memory, &value));
  return value;
}

absl::Status Lanes::Read(DeviceMemory memory, void* destination) {
  if (memory.space == MemorySpace::kDevice) {
    if (staging_.memory().size < memory.size) {
      const int64_t bytes = std::max<int64_t>(memory.size, sizeof(int64_t));
      FERRY_ASSIGN_OR_RETURN(const DeviceMemory pinned,
                             device_.Allocate(bytes, MemorySpace::kHost));
      staging_ = DeviceMemoryHandle(device_, pinned);
    }
    // On a stream of its own, so that it does not queue behind other transfers.
    FERRY_ASSIGN_OR_RETURN(Stream * reader, stream(Lane::kLauncher));
    const DeviceMemory copy = staging_.memory().Part(0, memory.size);
    FERRY_RETURN_IF_ERROR(reader->Copy(memory, copy));
    FERRY_RETURN_IF_ERROR(reader->Synchronize());
    memory = copy;
  }
  std::memcpy(destination, memory.data, memory.size);
  return absl::OkStatus();
}

absl::Status Lanes::Drain() {
  absl::Status status;
  for (const LaneState& lane : lanes_) {
    if (lane.active != nullptr) status.Update(lane.active->Synchronize());
  }
  return status;
}

absl::StatusOr<std::unique_ptr<LanePool>> LanePool::Create(Device& device) {
  return std::make_unique<LanePool>(device);
}

std::unique_ptr<Lanes> LanePool::Take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return std::make_unique<Lanes>(device_);
  std::unique_ptr<Lanes> lanes = std::move(idle_.back());
  idle_.pop_back();
  return lanes;
}

void LanePool::Return(std::unique_ptr<Lanes> lanes) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(lanes));
}

}  // namespace ferry
