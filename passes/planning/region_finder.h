// Grows regions along an axis, by the index maps of splits.h.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/tile_region.h"

namespace ferry {

// A region starts after such a slice, since a tile of its operand would hold much that it drops.
bool TakesSmallPart(const Instruction& slice);

// A region takes in the large values that its axis runs through, the small statistics between
// them, and the first small results: those of products and reductions. It leaves out whatever
// needs one of its results whole. So a softmax's forward and backward passes are one region where
// the gradient does not wait for the result, as under a loss, and else two.
class RegionFinder {
 public:
  // Is out of date once the computation changes.
  explicit RegionFinder(const Computation& computation);

  // Around that split of `seed`. Values count as large from half of `elements` up.
  std::optional<TileRegion> Grow(Instruction* seed, int64_t split_number, int64_t elements) const;

  // The light work on these stacks that could run in their loop, a layer an iteration.
  std::optional<TileRegion> GrowFrom(const LayerStacks& stacks, int64_t least_bytes) const;

 private:
  friend class Growth;

  Instructions order_;
  std::vector<int32_t> positions_;  // By id.
};

}  // namespace ferry
