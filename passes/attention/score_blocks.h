// The loop over the blocks of scores, in the portable form of attention.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ferry/ir/attention_descriptor.h"
#include "ferry/passes/cost/block_grid.h"
#include "ferry/passes/rewriting/loop_building.h"

namespace ferry {

// One block, in the loop's body or, if it is the only one, with no loop. A last block that would
// stick out is moved back, and so overlaps its neighbour.
class ScoreBlock {
 public:
  static constexpr int64_t kNone = -1;
  using Step = std::function<Instructions(ScoreBlock& block, const Instructions& sums)>;

  // Gives what `sums` are after `step` has updated them for each block.
  static Instructions ForEach(Builder& b, const BlockGrid& grid, const Instructions& sums,
                              const Step& step);

  Builder& builder() { return b_; }
  Instruction* Import(Instruction* outer) { return loop_ ? loop_->Import(outer) : outer; }

  // The block's part of an array, along those of its dimensions that count queries and keys.
  Instruction* Take(Instruction* array, int64_t query_dimension, int64_t key_dimension);
  Instruction* Put(Instruction* array, Instruction* part, int64_t query_dimension,
                   int64_t key_dimension);

  // Of `dims`, which end in the height and the width.
  Instruction* KeyMinusQuery(DimSpan dims);
  Instruction* IsNew(DimSpan dims);  // False where it overlaps. Null if no block does.

 private:
  // Where the block is, and where it would be had it not moved. Null if it spans the axis.
  struct Place {
    Instruction* start = nullptr;
    Instruction* nominal = nullptr;
  };

  ScoreBlock(Builder b, const BlockGrid& grid) : b_(b), grid_(grid) {}
  Place PlaceAt(const Dims& nominal_starts, int64_t size, int64_t total);
  Instruction* Positions(const Place& place, DimSpan dims, int64_t dimension);
  Instructions Starts(const Shape& array, int64_t query_dimension, int64_t key_dimension,
                      Dims& sizes);

  Builder b_;
  const BlockGrid& grid_;
  std::optional<LoopEditor> loop_;
  Place query_;
  Place key_;
};

// A constant s32 vector.
Instruction* IntegerTable(Builder& b, DimSpan values);

}  // namespace ferry
