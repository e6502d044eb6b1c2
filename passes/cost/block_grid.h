// How the portable form of attention cuts up its scores.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ir/attention_descriptor.h"
#include "ferry/passes/target.h"

namespace ferry {

// It does not depend on a memory limit, since it decides the order of sums.
struct BlockGrid {
  BlockGrid(const AttentionDescriptor& attention, const Target& target);

  int64_t visited_blocks() const;
  bool skips_blocks() const;

  int64_t queries = 0;  // In all.
  int64_t keys = 0;
  int64_t height = 0;  // Of a block.
  int64_t width = 0;
  std::vector<KeyRange> visited;  // For each row of blocks. Starts at a multiple of the width.
};

}  // namespace ferry
