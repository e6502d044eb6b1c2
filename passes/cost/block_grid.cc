#include "ferry/passes/cost/block_grid.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ferry/support/math.h"

namespace ferry {
namespace {

// A block of all heads together. On a GPU it takes a tenth of a millisecond, so launches hide.
constexpr double kScoresOnGpu = 1 << 25;
constexpr double kScoresOnCpu = 1 << 20;
constexpr int64_t kLeastSide = 128;
// An emulated GPU gets tiny problems, and is there to test the loop.
constexpr int64_t kSimtSide = 16;
// So few rows have fewer scores than their keys have features.
constexpr int64_t kMostDecodedRows = 16;

int64_t BlockSide(const AttentionDescriptor& attention, const Target& target) {
  if (target.kind == Target::Kind::kSimt) return kSimtSide;
  const double scores = target.uses_gpu_kernels() ? kScoresOnGpu : kScoresOnCpu;
  const auto side = static_cast<uint64_t>(std::sqrt(scores / attention.batch / attention.heads));
  return std::max(kLeastSide, static_cast<int64_t>(std::bit_floor(side)));
}

}  // namespace

BlockGrid::BlockGrid(const AttentionDescriptor& attention, const Target& target)
    : queries(attention.queries), keys(attention.keys) {
  const int64_t side = BlockSide(attention, target);
  height = std::min(queries, side);
  const bool decodes =
      queries * attention.group_size() <= kMostDecodedRows && target.kind != Target::Kind::kSimt;
  width = decodes ? keys : std::min(keys, side * (side / height));
  for (int64_t first = 0; first < queries; first += height) {
    KeyRange seen = attention.KeysSeenBy(first, std::min(first + height, queries) - 1);
    if (attention.has_offsets) seen = {0, keys};
    visited.push_back(seen.begin < seen.end ? KeyRange{seen.begin / width * width,
                                                       std::min(keys, RoundUp(seen.end, width))}
                                            : KeyRange{});
  }
}

int64_t BlockGrid::visited_blocks() const {
  int64_t count = 0;
  for (const KeyRange& range : visited) count += CeilDiv(range.end - range.begin, width);
  return count;
}

bool BlockGrid::skips_blocks() const {
  return visited_blocks() < std::ssize(visited) * CeilDiv(keys, width);
}

}  // namespace ferry
