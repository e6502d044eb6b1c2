#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/runtime/ordering/schedule.h"

namespace ferry {

// A time for each stream lane.
struct LaneTimes {
  static constexpr int32_t kNever = std::numeric_limits<int32_t>::min();

  int32_t& operator[](Lane lane) { return times[IndexOf(lane)]; }
  int32_t operator[](Lane lane) const { return times[IndexOf(lane)]; }
  void RaiseTo(const LaneTimes& other);

  std::array<int32_t, kStreamLaneCount> times = {kNever, kNever, kNever, kNever,
                                                 kNever, kNever, kNever};
};

// When each lane last touched, and last wrote, each byte. A segment tree, since one use may span
// thousands of smaller ones. A rotating slice counts with all its slots.
class AccessHistory {
 public:
  // `boundaries` has both ends of each slot of each slice that will be added, in any order.
  explicit AccessHistory(std::vector<Address> boundaries);

  void Add(const BufferUse& use, Lane lane, int32_t time);

  // The latest time on each lane of an added use that conflicts with this one.
  LaneTimes LatestConflicts(const BufferUse& use) const;

 private:
  struct Times {
    LaneTimes touched;
    LaneTimes written;
  };

  struct TreeNode {
    Times of_all;  // Holds for every leaf below.
    Times of_any;  // Holds for some leaf below.
  };

  // Calls `within` on the fewest nodes that make up a slot, and `above` on all their ancestors.
  template <typename Within, typename Above>
  void Cover(const Slice& slot, Within within, Above above) const;

  std::vector<Address> boundaries_;  // Leaf i is the bytes from boundary i to the next.
  size_t leaf_count_;
  std::vector<TreeNode> tree_;
};

}  // namespace ferry
