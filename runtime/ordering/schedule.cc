// Lanes run in order, so of all the steps on a lane that a step conflicts with, it needs to wait
// only for the last. Each enclosing scope has an AccessHistory that finds that one: a point's
// number if it comes earlier in the scope, and a negative time if it is in a loop's previous
// iteration.
#include "ferry/runtime/ordering/schedule.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ferry/runtime/ordering/access_history.h"
#include "ferry/runtime/ordering/outline.h"
#include "ferry/runtime/program/uses.h"

namespace ferry {
namespace {

constexpr std::array kStreamLanes = {Lane::kCompute,     Lane::kHostToDevice, Lane::kDeviceToHost,
                                     Lane::kHostCompute, Lane::kDiskRead,     Lane::kDiskWrite,
                                     Lane::kNetwork};
static_assert(kStreamLanes.size() == kStreamLaneCount);

// A wait for a point as an earlier iteration of the loop at `depth` passed it.
struct CarriedWait {
  size_t depth;
  Rotation ring;  // Without a stride.
  Lane waiter;
  int32_t point;
  EventList* list;
};

// What is sure at some place in the program.
struct Knowledge {
  // For each lane, the last point of each other lane that its work is ordered after.
  std::array<LaneTimes, kLaneCount> passed;
  // The carried waits that the current iterations have made.
  std::vector<CarriedWait> carried;
};

struct OpenScope {
  const OutlineScope* scope;
  AccessHistory history;
  const OutlineItem* current = nullptr;
  std::vector<CarriedWait> carried;  // To be made, unless the end of the loop shows them needless.
};

AccessHistory EmptyHistoryFor(const OutlineScope& scope) {
  std::vector<Address> boundaries;
  for (const OutlineItem& item : scope.items) {
    for (const Touch& touch : item.touches) {
      for (const Slice& slot : SlotsOf(touch.use.slice)) {
        boundaries.push_back(BeginOf(slot));
        boundaries.push_back(EndOf(slot));
      }
    }
  }
  return AccessHistory(std::move(boundaries));
}

class WaitPlanner {
 public:
  explicit WaitPlanner(Schedule& schedule)
      : schedule_(schedule),
        outline_(OutlineOf(schedule.steps)),
        passed_at_(outline_.points.size()) {}

  void Run() { PlanScope(outline_.root); }

 private:
  Lane LaneOf(int32_t point) const { return outline_.points[point].lane; }
  int32_t point_count() const { return static_cast<int32_t>(outline_.points.size()); }
  LaneTimes& passed(Lane lane) { return known_.passed[IndexOf(lane)]; }

  void PlanScope(const OutlineScope& scope) {
    open_.push_back({&scope, EmptyHistoryFor(scope)});
    if (scope.loop) {
      for (const OutlineItem& item : scope.items) Remember(item, -point_count());
    }
    for (const OutlineItem& item : scope.items) {
      open_.back().current = &item;
      PlanItem(item);
      Remember(item, 0);
    }
    for (const CarriedWait& wait : open_.back().carried) {
      // If the lane caught up within that earlier iteration, it need not wait again.
      if (passed(wait.waiter)[LaneOf(wait.point)] >= wait.point) continue;
      AddWait(*wait.list, wait.point, wait.ring);
    }
    open_.pop_back();
    std::erase_if(known_.carried, [&](const CarriedWait& w) { return w.depth == open_.size(); });
  }

  void Remember(const OutlineItem& item, int32_t shift) {
    for (const auto& [use, point] : item.touches) {
      open_.back().history.Add(use, LaneOf(point), point + shift);
    }
  }

  void PlanItem(const OutlineItem& item) {
    PlanLoads(*item.step);
    switch (item.kind) {
      case OutlineItem::Kind::kPlain:
        if (item.step->lane != Lane::kLauncher) PlanStreamStep(item);
        break;
      case OutlineItem::Kind::kCountedLoop:
        PlanScope(item.scopes.front());
        break;
      case OutlineItem::Kind::kUncertain:
        for (const OutlineScope& scope : item.scopes) {
          Knowledge before = known_;
          PlanScope(scope);
          known_ = std::move(before);
        }
        for (int32_t p = item.end_point - kStreamLaneCount; p < item.end_point; ++p) Pass(p);
        break;
    }
  }

  void PlanLoads(Step& step) {
    if (!step.has_loads) return;
    BufferUses loads;
    for (const Slice& slice : step.thunk->Loads()) loads.push_back(Reads(slice));
    Order(Lane::kLauncher, loads, step.load_waits);
    LauncherSaw(passed(Lane::kLauncher));
  }

  void PlanStreamStep(const OutlineItem& item) {
    Step& step = *item.step;
    if (const HostCall* start = step.thunk->traits().starts) {
      start_points_[start] = item.first_point;
    } else if (const HostCall* done = step.thunk->traits().finishes) {
      LauncherSaw(passed_at_[start_points_[done]]);
    }
    BufferUses uses;
    for (const Touch& touch : item.touches) uses.push_back(touch.use);
    Order(step.lane, uses, step.waits);
    Pass(item.first_point);
  }

  // What the launching thread has waited for comes before all that it enqueues later.
  void LauncherSaw(LaneTimes seen) {
    for (LaneTimes& times : known_.passed) times.RaiseTo(seen);
  }

  void Pass(int32_t point) {
    const Lane lane = LaneOf(point);
    passed(lane)[lane] = point;
    passed_at_[point] = passed(lane);
  }

  void Order(Lane waiter, const BufferUses& uses, EventList& list) {
    LaneTimes earlier;
    std::vector<CarriedWait> carried;
    for (const BufferUse& use : uses) FindConflicts(waiter, use, list, earlier, carried);

    // Latest first, since that one may well be ordered after the others.
    std::ranges::sort(earlier.times, std::greater());
    for (const int32_t point : earlier.times) {
      if (point < 0 || passed(waiter)[LaneOf(point)] >= point) continue;
      AddWait(list, point, {});
      passed(waiter).RaiseTo(passed_at_[point]);
    }
    std::ranges::sort(carried, std::greater(), &CarriedWait::point);
    for (const CarriedWait& wait : carried) Carry(wait);
  }

  void FindConflicts(Lane waiter, const BufferUse& use, EventList& list, LaneTimes& earlier,
                     std::vector<CarriedWait>& carried) {
    Rotation ring;
    for (size_t depth = 0; depth < open_.size(); ++depth) {
      const OpenScope& open = open_[depth];
      if (waiter != Lane::kLauncher && TurnsWith(*open.scope, use.slice)) {
        ring = {use.slice.rotation.loop, use.slice.rotation.count};
      }
      const LaneTimes latest = open.history.LatestConflicts(use);
      for (const Lane lane : kStreamLanes) {
        if (lane == waiter || latest[lane] == LaneTimes::kNever) continue;
        if (latest[lane] >= 0) {
          earlier[lane] = std::max(earlier[lane], latest[lane]);
        } else if (const int32_t point = latest[lane] + point_count();
                   !IsInCountedLoop(point, *open.current)) {
          carried.push_back({depth, ring, waiter, point, &list});
        }
      }
    }
  }

  static bool TurnsWith(const OutlineScope& scope, const Slice& slice) {
    return slice.rotation.count > 1 && scope.loop == slice.rotation.loop &&
           !scope.irregular.contains(BeginOf(slice));
  }

  // Such a loop's own carried waits also reach back to the last time that it was entered.
  static bool IsInCountedLoop(int32_t point, const OutlineItem& item) {
    return item.kind == OutlineItem::Kind::kCountedLoop && point >= item.first_point &&
           point < item.end_point;
  }

  void Carry(const CarriedWait& wait) {
    const Lane lane = LaneOf(wait.point);
    OpenScope& loop = open_[wait.depth];
    if (passed(wait.waiter)[lane] >= loop.scope->first_point) return;
    const auto implies = [&](const CarriedWait& a, const CarriedWait& b) {
      return a.depth == b.depth && a.waiter == b.waiter && LaneOf(a.point) == LaneOf(b.point) &&
             a.point >= b.point && (a.ring == b.ring || a.ring.count == 1);
    };
    if (std::ranges::any_of(known_.carried, [&](const auto& old) { return implies(old, wait); })) {
      return;
    }
    std::erase_if(known_.carried, [&](const CarriedWait& old) { return implies(wait, old); });
    known_.carried.push_back(wait);
    loop.carried.push_back(wait);
  }

  void AddWait(EventList& list, int32_t point, const Rotation& ring) {
    const auto [entry, added] =
        event_at_.try_emplace(std::pair(point, ring.loop), schedule_.events.size());
    const int32_t event = entry->second;
    if (added) {
      schedule_.events.push_back({LaneOf(point), ring.loop, ring.count, schedule_.slot_count});
      schedule_.slot_count += ring.count;
      outline_.points[point].step->records.push_back(event);
    }
    if (std::ranges::find(list, event) == list.end()) list.push_back(event);
  }

  Schedule& schedule_;
  const Outline outline_;
  std::vector<LaneTimes> passed_at_;  // What a wait for each point is also a wait for.
  std::vector<OpenScope> open_;       // Outermost first.
  Knowledge known_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, int32_t> event_at_;  // By point and ring.
  absl::flat_hash_map<const HostCall*, int32_t> start_points_;
};

bool IsComputeOnly(const std::vector<Step>& steps) {
  return std::ranges::all_of(steps, [](const Step& step) {
    return (step.lane == Lane::kCompute || step.lane == Lane::kLauncher) && !step.has_loads &&
           std::ranges::all_of(step.bodies, IsComputeOnly);
  });
}

}  // namespace

Step StepOf(const Thunk& thunk) { return {&thunk, thunk.lane(), !thunk.Loads().empty()}; }

std::vector<Step> StepsOf(const ThunkSequence& thunks) {
  std::vector<Step> steps;
  steps.reserve(thunks.size());
  for (const std::unique_ptr<Thunk>& thunk : thunks) {
    Step& step = steps.emplace_back(StepOf(*thunk));
    for (const ThunkSequence* body : thunk->Bodies()) step.bodies.push_back(StepsOf(*body));
  }
  return steps;
}

Schedule PlanWaits(std::vector<Step> steps) {
  Schedule schedule{.steps = std::move(steps)};
  schedule.compute_only = IsComputeOnly(schedule.steps);
  if (!schedule.compute_only) WaitPlanner(schedule).Run();
  return schedule;
}

}  // namespace ferry
