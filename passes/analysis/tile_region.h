// Instructions of one computation that can run together, a tile at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/analysis/splits.h"

namespace ferry {

class TileRegion {
 public:
  struct Member {
    Instruction* instruction = nullptr;
    int64_t split_number = 0;  // Among SplitsOf the instruction.
    // Whether the tiles' results replace it. Any other member stays for its users outside, if it
    // has some, which so compute it again.
    bool is_output = false;
    Split split;
    Halo halo;  // What its users need of it around their own tiles.
  };

  // `members` come operands first, with their first three fields set. Unset if one needs another
  // along a different axis, or whole, or if the axes have no common divisor.
  static std::optional<TileRegion> Of(std::vector<Member> members);

  const std::vector<Member>& members() const { return members_; }
  const Member* Find(const Instruction* instruction) const;
  // Every divided axis is a multiple of this, and a tile takes some number of these units of each.
  int64_t units() const { return units_; }
  // The most units that leave a tile, with its halo, within every array that it reads.
  int64_t most_units_in_tile() const { return most_units_in_tile_; }

  // What `member` reads of that operand around the tile.
  static Halo HaloOfOperand(const Member& member, int64_t operand);

 private:
  bool Connect();
  void BoundTiles();

  std::vector<Member> members_;
  absl::flat_hash_map<const Instruction*, size_t> positions_;
  int64_t units_ = 0;
  int64_t most_units_in_tile_ = 0;
};

}  // namespace ferry
