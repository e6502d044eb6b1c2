#include "ferry/runtime/ordering/outline.h"

#include <algorithm>
#include <span>
#include <utility>

#include "ferry/runtime/program/uses.h"

namespace ferry {
namespace {

// One place where a use of a loop's body can be. Places that agree in `turn` are only ever used in
// iterations that are whole turns of the ring apart.
struct Place {
  Slice bytes;
  std::optional<std::pair<int64_t, int64_t>> turn;  // Stride and slot.
  Address origin;
};

std::vector<Place> PlacesOf(const OutlineScope& scope) {
  std::vector<Place> places;
  for (const OutlineItem& item : scope.items) {
    for (const Touch& touch : item.touches) {
      const Slice& slice = touch.use.slice;
      for (int32_t i = 0; i < slice.rotation.count; ++i) {
        Place& place = places.emplace_back(Place{SlotAt(slice, i), std::nullopt, BeginOf(slice)});
        if (slice.rotation.loop == scope.loop) place.turn = {slice.rotation.stride, i};
      }
    }
  }
  return places;
}

void FindIrregularRings(OutlineScope& scope) {
  std::vector<Place> places = PlacesOf(scope);
  std::ranges::sort(places, {}, [](const Place& place) { return BeginOf(place.bytes); });
  for (auto first = places.begin(), last = first; first != places.end(); first = last) {
    Address end = EndOf(first->bytes);
    bool mixed = false;
    for (++last; last != places.end() && BeginOf(last->bytes) < end; ++last) {
      end = std::max(end, EndOf(last->bytes));
      mixed |= last->turn != first->turn;
    }
    if (!mixed) continue;
    for (const Place& place : std::span(first, last)) {
      if (place.turn) scope.irregular.insert(place.origin);
    }
  }
}

class Outliner {
 public:
  Outline Run(std::vector<Step>& steps) && {
    OutlineScope root = MakeScope({&steps, 1});
    return {std::move(root), std::move(points_)};
  }

 private:
  int32_t next_point() const { return static_cast<int32_t>(points_.size()); }

  OutlineScope MakeScope(std::span<std::vector<Step>> sequences) {
    OutlineScope scope{.first_point = next_point()};
    for (std::vector<Step>& steps : sequences) {
      for (Step& step : steps) scope.items.push_back(MakeItem(step));
    }
    return scope;
  }

  OutlineItem MakeItem(Step& step) {
    OutlineItem item{.step = &step, .first_point = next_point()};
    if (const std::optional<LoopTraits> loop = step.thunk->traits().loop) {
      AddLoop(*loop, item);
    } else if (!step.bodies.empty()) {
      item.kind = OutlineItem::Kind::kUncertain;
      for (std::vector<Step>& branch : step.bodies) item.scopes.push_back(MakeScope({&branch, 1}));
    } else if (step.lane != Lane::kLauncher) {
      AddOwnTouches(item);
    }
    for (const OutlineScope& scope : item.scopes) {
      for (const OutlineItem& inner : scope.items) {
        item.touches.insert(item.touches.end(), inner.touches.begin(), inner.touches.end());
      }
    }
    if (item.kind == OutlineItem::Kind::kUncertain) AddExitPoints(item);
    item.end_point = next_point();
    return item;
  }

  void AddLoop(const LoopTraits& loop, OutlineItem& item) {
    if (loop.trip_count == 0) return;
    item.kind = loop.trip_count ? OutlineItem::Kind::kCountedLoop : OutlineItem::Kind::kUncertain;
    OutlineScope& scope = item.scopes.emplace_back(MakeScope(item.step->bodies));
    scope.loop = loop.number;
    FindIrregularRings(scope);
  }

  void AddOwnTouches(OutlineItem& item) {
    const Thunk& thunk = *item.step->thunk;
    for (const BufferUse& use : StreamUses(thunk)) {
      if (use.slice.size > 0) item.touches.push_back({use, next_point()});
    }
    for (const ResourceUse& use : thunk.resource_uses()) {
      item.touches.push_back({resources_.AsBufferUse(use), next_point()});
    }
    points_.push_back({item.step, item.step->lane});
  }

  void AddExitPoints(OutlineItem& item) {
    for (Touch& touch : item.touches) {
      touch.point = next_point() + IndexOf(points_[touch.point].lane);
    }
    for (int i = 0; i < kStreamLaneCount; ++i) points_.push_back({item.step, static_cast<Lane>(i)});
  }

  std::vector<Point> points_;
  ResourceBytes resources_;
};

}  // namespace

Outline OutlineOf(std::vector<Step>& steps) { return Outliner().Run(steps); }

}  // namespace ferry
