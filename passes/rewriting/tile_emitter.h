// Builds the instructions for one tile of a region.
#pragma once

#include <cstdint>
#include <functional>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/tile_region.h"

namespace ferry {

// What an output is collected in: an array to fill, or an accumulator of at least 32 bits.
Instruction* BeginOutput(const TileRegion::Member& output);
// The output, from what its last tile left.
Instruction* EndOutput(const TileRegion::Member& output, Instruction* collected);

class TileEmitter {
 public:
  // Gives a value of the region's computation as the tile's computation sees it.
  using Importer = std::function<Instruction*(Instruction*)>;

  // The tile has `units` units from `first_unit`, an integer scalar, and is built beside that.
  TileEmitter(const TileRegion& region, Instruction* first_unit, int64_t units, Importer import);

  // Stands in for the slice of an input along that axis.
  void Provide(const Instruction* input, int64_t axis, Instruction* tile);

  Instruction* TileOf(const TileRegion::Member& member);
  // `collected`, with this tile of the output added.
  Instruction* Collect(const TileRegion::Member& output, Instruction* collected);

 private:
  Builder BuilderFor(const Instruction& origin) const { return {first_unit_->parent(), &origin}; }
  int64_t Length(int64_t extent, Halo halo) const;
  Instruction* Start(Builder& b, int64_t extent, Halo halo) const;

  Instruction* Read(Instruction* value, int64_t axis, Halo halo);
  Instruction* SliceInput(Instruction* input, int64_t axis, Halo halo);
  Instruction* MaskOutside(Builder& b, Instruction* tile, const TileRegion::Member& member,
                           Instruction* fill);
  Instruction* Emit(const TileRegion::Member& member);

  const TileRegion& region_;
  Instruction* first_unit_;
  int64_t units_;
  Importer import_;
  absl::flat_hash_map<const Instruction*, Instruction*> members_;
  absl::flat_hash_map<std::tuple<const Instruction*, int64_t, int64_t, int64_t>, Instruction*>
      inputs_;  // By value, axis and halo.
};

}  // namespace ferry
