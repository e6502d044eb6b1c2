#include "ferry/runtime/checks/race_detector.h"

#include <algorithm>
#include <iterator>

#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr std::string_view kUnordered = "is not ordered after";

template <typename Clock>
void Merge(Clock& into, const Clock& from) {
  for (size_t i = 0; i < into.size(); ++i) into[i] = std::max(into[i], from[i]);
}

bool IsResource(const Slice& slice) { return slice.allocation < 0; }

// The tick of each lane's last step.
template <typename Clock>
Clock LastTicks(const std::array<Clock, kLaneCount>& clocks) {
  Clock last;
  for (size_t i = 0; i < last.size(); ++i) last[i] = clocks[i][i];
  return last;
}

// The same bytes, with none twice.
std::vector<Slice> Union(std::vector<Slice> slices) {
  std::ranges::sort(slices, {}, BeginOf);
  std::vector<Slice> disjoint;
  for (const Slice& slice : slices) {
    if (disjoint.empty() || EndOf(disjoint.back()) < BeginOf(slice)) {
      disjoint.push_back(slice);
    } else {
      Slice& last = disjoint.back();
      last.size = std::max(last.size, slice.offset + slice.size - last.offset);
    }
  }
  return disjoint;
}

}  // namespace

RaceDetector::RaceDetector(const Program& program, const Schedule& schedule)
    : program_(program),
      schedule_(schedule),
      event_slots_(schedule.slot_count),
      iterations_(program.loop_count) {
  for (int32_t i = 0; i < std::ssize(program.allocations); ++i) {
    const Allocation& allocation = program.allocations[i];
    if (allocation.argument || allocation.constants) {
      bytes_.Assign({i, 0, allocation.size}, {.defined = true});
    }
  }
}

RaceDetector::Clock& RaceDetector::EventSlot(int32_t event) {
  const auto& [lane, loop, count, first_slot] = schedule_.events[event];
  return event_slots_[first_slot + (count > 1 ? iterations_[loop] % count : 0)];
}

Slice RaceDetector::Locate(const Slice& slice) const {
  return slice.rotation.count > 1 ? SlotAt(slice, iterations_[slice.rotation.loop]) : slice;
}

void RaceDetector::Wait(Lane lane, const EventList& events) {
  Merge(clock(lane), clock(Lane::kLauncher));
  for (const int32_t event : events) Merge(clock(lane), EventSlot(event));
}

absl::Status RaceDetector::Begin(const Step& step) {
  ++tick_;
  FERRY_RETURN_IF_ERROR(BeginOnLauncher(step));
  return step.lane == Lane::kLauncher ? absl::OkStatus() : BeginOnStream(step);
}

void RaceDetector::End(const Step& step) {
  for (const int32_t event : step.records) EventSlot(event) = clock(schedule_.events[event].lane);
}

// A load is over before the next step is enqueued, so it leaves no history.
absl::Status RaceDetector::BeginOnLauncher(const Step& step) {
  Wait(Lane::kLauncher, step.load_waits);
  for (const Slice& load : step.thunk->Loads()) {
    FERRY_RETURN_IF_ERROR(CheckOrdered(Reads(Locate(load)), clock(Lane::kLauncher), kUnordered));
    FERRY_RETURN_IF_ERROR(CheckDefined(Locate(load)));
  }
  if (step.lane != Lane::kLauncher) return absl::OkStatus();
  for (const BufferUse& use : step.thunk->Uses()) {
    if (use.kind != UseKind::kWrite) continue;
    bytes_.Visit(Locate(use.slice), [](const Slice&, History& history) { history.defined = true; });
  }
  return absl::OkStatus();
}

absl::Status RaceDetector::BeginOnStream(const Step& step) {
  BufferUses uses = StreamUses(*step.thunk);
  for (BufferUse& use : uses) use.slice = Locate(use.slice);
  for (const ResourceUse& use : step.thunk->resource_uses()) {
    uses.push_back(resources_.AsBufferUse(use));
  }
  if (const HostCall* done = step.thunk->traits().finishes) {
    // The host program may run at any time since the start, so no step since may conflict with it.
    const Clock& start = started_[done];
    Clock until_start;
    until_start.fill(std::ranges::max(start));
    for (const BufferUse& use : uses) {
      FERRY_RETURN_IF_ERROR(CheckOrdered(use, until_start, "is in flight during"));
    }
    Merge(clock(Lane::kLauncher), start);
  }
  Wait(step.lane, step.waits);
  for (const BufferUse& use : uses) {
    FERRY_RETURN_IF_ERROR(CheckOrdered(use, clock(step.lane), kUnordered));
    if (use.needs_contents()) FERRY_RETURN_IF_ERROR(CheckDefined(use.slice));
  }
  clock(step.lane)[IndexOf(step.lane)] = tick_;
  Apply(step, uses);
  if (const HostCall* start = step.thunk->traits().starts) {
    started_[start] = clock(step.lane);
  }
  return absl::OkStatus();
}

absl::Status RaceDetector::CheckOrdered(const BufferUse& use, const Clock& known,
                                        std::string_view complaint) {
  absl::Status status;
  bytes_.Visit(use.slice, [&](const Slice& part, const History& history) {
    const auto check = [&](const Access& other, std::string_view kind) {
      if (other.step == nullptr || other.tick <= known[IndexOf(other.step->lane)]) return;
      status.Update(absl::InternalError(
          Cat("its ", use.writes() ? "write" : "read", " of ",
              IsResource(part) ? "a resource" : ToString(part), " ", complaint, " the ", kind,
              " by '", other.step->thunk->name(), "' on lane ", Spelling(other.step->lane))));
    };
    for (const Access& write : history.writes) check(write, "write");
    if (!use.writes()) return;
    for (const Access& read : history.reads) check(read, "read");
  });
  return status;
}

absl::Status RaceDetector::CheckDefined(const Slice& slice) {
  absl::Status status;
  if (IsResource(slice)) return status;
  bytes_.Visit(slice, [&](const Slice& part, const History& history) {
    if (history.defined || !status.ok()) return;
    const Step* writer = std::ranges::max(history.writes, {}, &Access::tick).step;
    status = absl::InternalError(Cat(
        "needs ", ToString(part), ", which ",
        writer ? Cat("'", writer->thunk->name(), "' may leave undefined") : "nothing has written"));
  });
  return status;
}

void RaceDetector::Apply(const Step& step, const BufferUses& uses) {
  const Access now{tick_, &step};
  // In this order, so that a result written over scratch or consumed bytes is defined.
  for (const UseKind kind :
       {UseKind::kRead, UseKind::kConsume, UseKind::kScratch, UseKind::kWrite}) {
    for (const BufferUse& use : uses) {
      if (use.kind != kind) continue;
      if (use.writes()) {
        History written{.defined = kind == UseKind::kWrite};
        written.writes[IndexOf(step.lane)] = now;
        bytes_.Assign(use.slice, written);
      } else {
        bytes_.Visit(use.slice, [&](const Slice&, History& history) {
          history.reads[IndexOf(step.lane)] = now;
        });
      }
    }
  }
}

void RaceDetector::AddReach(const Step& step, Reach& reach) {
  for (const std::vector<Step>& body : step.bodies) {
    for (const Step& inner : body) {
      for (const BufferUse& use : inner.thunk->Uses()) {
        std::ranges::copy(SlotsOf(use.slice), std::back_inserter(reach.bytes));
      }
      for (const ResourceUse& use : inner.thunk->resource_uses()) {
        reach.bytes.push_back(resources_.AsBufferUse(use).slice);
      }
      for (const int32_t event : inner.records) {
        const PlannedEvent& ring = schedule_.events[event];
        for (int32_t i = 0; i < ring.count; ++i) reach.event_slots.push_back(ring.first_slot + i);
      }
      AddReach(inner, reach);
    }
  }
}

const RaceDetector::Reach& RaceDetector::ReachOf(const Step& step) {
  const auto [entry, is_new] = reaches_.try_emplace(&step);
  Reach& reach = entry->second;
  if (is_new) {
    AddReach(step, reach);
    reach.bytes = Union(std::move(reach.bytes));
  }
  return reach;
}

RaceDetector::Snapshot RaceDetector::Save(const Step& step) {
  const Reach& reach = ReachOf(step);
  Snapshot snapshot{.clocks = clocks_};
  for (const int32_t slot : reach.event_slots) {
    snapshot.event_slots.emplace_back(slot, event_slots_[slot]);
  }
  for (const Slice& slice : reach.bytes) {
    bytes_.Visit(slice, [&](const Slice& part, const History& history) {
      snapshot.bytes.emplace_back(part, history);
    });
  }
  return snapshot;
}

void RaceDetector::Restore(const Snapshot& snapshot) {
  clocks_ = snapshot.clocks;
  for (const auto& [slot, known] : snapshot.event_slots) event_slots_[slot] = known;
  for (const auto& [slice, history] : snapshot.bytes) bytes_.Assign(slice, history);
}

void RaceDetector::Join(const Snapshot& other) {
  const Clock our_last = LastTicks(clocks_);
  const Clock their_last = LastTicks(other.clocks);
  const auto join = [&](Clock& ours, const Clock& theirs) {
    for (size_t i = 0; i < ours.size(); ++i) {
      // A path on which all of a lane is known to be over says nothing against the other's steps.
      const int64_t all = std::max(our_last[i], their_last[i]);
      ours[i] = std::min(ours[i] == our_last[i] ? all : ours[i],
                         theirs[i] == their_last[i] ? all : theirs[i]);
    }
  };
  for (size_t lane = 0; lane < clocks_.size(); ++lane) join(clocks_[lane], other.clocks[lane]);
  for (const auto& [slot, known] : other.event_slots) join(event_slots_[slot], known);

  for (const auto& [slice, theirs] : other.bytes) {
    bytes_.Visit(slice, [&](const Slice&, History& ours) {
      ours.defined &= theirs.defined;
      for (int i = 0; i < kStreamLaneCount; ++i) {
        ours.writes[i] = std::ranges::max(ours.writes[i], theirs.writes[i], {}, &Access::tick);
        ours.reads[i] = std::ranges::max(ours.reads[i], theirs.reads[i], {}, &Access::tick);
      }
    });
  }
}

absl::Status RaceDetector::CheckResultsAreWritten() {
  for (int32_t i = 0; i < std::ssize(program_.allocations); ++i) {
    const Allocation& allocation = program_.allocations[i];
    if (!allocation.result) continue;
    if (const absl::Status status = CheckDefined({i, 0, allocation.size}); !status.ok()) {
      return absl::InternalError(Cat("result ", *allocation.result, " ", status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace ferry
