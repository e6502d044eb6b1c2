#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ir/element_type.h"
#include "ferry/ir/opcode.h"
#include "ferry/ir/shape.h"

namespace ferry {

// One collective on one dense array, as NCCL and Gloo take it. A gather joins, and a scatter or an
// all-to-all splits, the array's bytes in the order of the group.
struct CollectiveDescriptor {
  enum class Kind : uint8_t {
    kAllReduce,
    kReduceScatter,
    kAllGather,
    kAllToAll,
    kBroadcast,  // From the first of each group. A rank that is in none gets zeros.
    kPermute,    // The groups are source-target pairs. A rank that is no target gets zeros.
    kRank,       // Only writes the rank, as a u32.
  };

  bool reduces() const { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }

  Kind kind = Kind::kRank;
  ElementType type = ElementType::kU8;  // Only a reduction looks at elements.
  Opcode reduction = Opcode::kAdd;
  int64_t rank_count = 1;
  std::vector<Dims> groups;
};

// Whether both NCCL and Gloo have that reduction.
inline bool IsLibraryReduction(Opcode reduction, ElementType type) {
  using enum ElementType;
  const bool is_known = reduction == Opcode::kAdd || reduction == Opcode::kMultiply ||
                        reduction == Opcode::kMinimum || reduction == Opcode::kMaximum;
  return is_known &&
         (type == kS8 || type == kU8 || type == kS32 || type == kU32 || type == kS64 ||
          type == kU64 || type == kF16 || type == kBF16 || type == kF32 || type == kF64);
}

}  // namespace ferry
