// Arithmetic on the sizes of a ragged-dot's groups, which lie along the last dimension of an array.
#pragma once

#include <cstdint>

#include "ferry/ir/builder.h"

namespace ferry {

// Sizes of any integer type as s64, between zero and `extent`.
Instruction* ClampedSizes(Builder& b, Instruction* sizes, int64_t extent);

// Where the groups begin and end along a dimension of `extent`: s64, in the shape of the sizes.
struct GroupBounds {
  static GroupBounds Of(Builder& b, Instruction* sizes, int64_t extent);

  Instruction* Lengths(Builder& b) const { return b.Binary(Opcode::kSubtract, ends, starts); }

  Instruction* starts = nullptr;
  Instruction* ends = nullptr;
};

// The sizes of what lies of each group in `length` positions from the scalar `start` on. Positions
// before zero, as a halo has them, go to the first group.
Instruction* SizesWithin(Builder& b, Instruction* sizes, int64_t extent, Instruction* start,
                         int64_t length);

// For an array [..., g] and a count n, the array [..., n, g] that repeats it.
Instruction* RepeatBeforeGroups(Builder& b, Instruction* x, int64_t count);

// Of an s64 array [..., g], the sum of the elements that `mask` selects: [...].
Instruction* SumOverGroups(Builder& b, Instruction* mask, Instruction* x);

}  // namespace ferry
