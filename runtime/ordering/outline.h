// A program as the planner of waits sees it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/runtime/ordering/schedule.h"

namespace ferry {

// Where an event could be recorded: on `lane`, after `step`. Points are numbered in program order.
struct Point {
  Step* step;
  Lane lane;
};

// A use, and the point that is sure to be passed after it.
struct Touch {
  BufferUse use;
  int32_t point;
};

struct OutlineItem;

// Steps that run in turn: the program, a branch, or a loop's condition and body together.
struct OutlineScope {
  std::vector<OutlineItem> items;
  int32_t first_point = 0;
  std::optional<int32_t> loop;
  // Where those of the loop's rotating slices begin that have a slot which overlaps anything but
  // the same slot of the same rotation. They conflict as if they covered their whole rings.
  absl::flat_hash_set<Address> irregular;
};

struct OutlineItem {
  enum class Kind : uint8_t {
    kPlain,
    // Sure to run its body, so the steps after it can wait for the steps in it.
    kCountedLoop,
    // A conditional, or a loop that data ends. Its last points, one for each stream lane, stand for
    // all that it holds.
    kUncertain,
  };

  Kind kind = Kind::kPlain;
  Step* step = nullptr;
  std::vector<OutlineScope> scopes;
  std::vector<Touch> touches;  // On streams, nested ones included.
  int32_t first_point = 0;
  int32_t end_point = 0;
};

struct Outline {
  OutlineScope root;
  std::vector<Point> points;
};

// The outline points into `steps`.
Outline OutlineOf(std::vector<Step>& steps);

}  // namespace ferry
