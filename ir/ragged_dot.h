// What the dimensions of a ragged-dot are for. See docs/grouped-products.md for its meaning.
#pragma once

#include <cstdint>

#include "ferry/ir/instruction.h"

namespace ferry {

// By the kind of the dimension that is cut into groups.
enum class RaggedKind : uint8_t {
  kRows,         // [b,m,k], [g,b,k,n], [b,g] -> [b,m,n]
  kContraction,  // [b,m,k], [b,k,n],   [b,g] -> [g,b,m,n]
  kBatch,        // [b,m,k], [b,k,n],   [g]   -> [b,m,n]
};

struct RaggedDims {
  // The dimension numbers of `op` must be in range, and one of them ragged.
  static RaggedDims Of(const Instruction& op);

  RaggedKind kind = RaggedKind::kRows;
  int64_t ragged = 0;
  // The other dimensions of lhs that are of the ragged one's kind, on either side of it.
  Dims before;
  Dims after;
  // The dimensions of lhs over which the group sizes are batched, unless those have rank 1.
  Dims prefix;
  Dims lhs_free;
  Dims rhs_free;
};

}  // namespace ferry
