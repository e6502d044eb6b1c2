// Which regions to tile, along which axis, and how finely.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/planning/region_finder.h"
#include "ferry/passes/planning/strategy.h"

namespace ferry {

struct TileChoice {
  TileRegion region;
  int64_t tile_units = 1;
};

// The instructions that make or read an array that is too large, largest first.
Instructions FindTileSeeds(const Computation& computation, const Strategy& strategy);

// The axis through `seed` that takes in the most bytes, and of those that repeats the least
// traffic. Unset if no tiling would save memory. Adds other seeds that would fare alike to
// `settled`.
std::optional<TileChoice> ChooseTiles(const RegionFinder& finder, Instruction* seed,
                                      const Strategy& strategy,
                                      absl::flat_hash_set<const Instruction*>& settled);

}  // namespace ferry
