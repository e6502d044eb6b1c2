// The rewrites that run a region a tile at a time.
#pragma once

#include <cstdint>

#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/tile_region.h"

namespace ferry {

// Replaces the region's outputs by a new loop over tiles of `tile_units`, and a last smaller tile
// if some units are left. No input of the region may depend on a member. Returns the loop.
Instruction* Tile(const TileRegion& region, int64_t tile_units);

// Has each iteration of the loop that fills `stacks` also run the region on its layer. The region
// has a unit for each layer and no halo, and its other inputs do not depend on the loop.
void Absorb(const TileRegion& region, const LayerStacks& stacks);

// Has the slices and gathers of `value`, in its own computation or within loops, take parts of its
// operands and compute just those. `value` is one that CanSink accepts.
void Sink(Instruction* value);

}  // namespace ferry
