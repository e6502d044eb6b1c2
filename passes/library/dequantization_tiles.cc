#include "ferry/passes/library/dequantization_tiles.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/rewriting/tile.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// Small enough for the last cache, and large enough to outweigh the launches of a tile's steps.
constexpr int64_t kGpuTileBytes = 32 * kMiB;
constexpr int64_t kCpuTileBytes = 8 * kMiB;
constexpr int64_t kLargestTileBytes = 64 * kMiB;
constexpr int64_t kPlannedChunksInTile = 8;
// A BLAS works in blocks of about this many rows, columns and terms.
constexpr int64_t kLeastWidth = 128;
// A partial sum is written, read, and added to a total that is read and written, all in 32 bits.
constexpr int64_t kBytesPerPartialSum = 16;

struct Tiling {
  TileRegion region;
  int64_t tile_units = 0;
  // The bytes that it leaves whole, if those are more than a tile's, and the traffic that it adds.
  std::pair<int64_t, double> cost;
};

// The dot, and the members that can be divided to match. The others are computed whole.
std::optional<TileRegion> GrowRegion(Instruction& dot, int64_t split_number,
                                     const Dequantization& widening) {
  absl::flat_hash_map<const Instruction*, int64_t> wanted_axes;
  std::vector<TileRegion::Member> members;
  const auto add = [&](Instruction* member, int64_t number, const Split& split) {
    members.push_back({member, number, /*is_output=*/member == &dot});
    for (int64_t i = 0; i < member->operand_count(); ++i) {
      int64_t& axis =
          wanted_axes.try_emplace(member->operand(i), split.operand_axes[i]).first->second;
      if (axis != split.operand_axes[i]) axis = kNoAxis;
    }
  };
  add(&dot, split_number, SplitsOf(dot)[split_number]);
  for (Instruction* member : std::views::reverse(widening.members)) {
    const auto wanted = wanted_axes.find(member);
    if (wanted == wanted_axes.end() || wanted->second == kNoAxis) continue;
    const std::vector<Split> splits = SplitsOf(*member);
    const auto split = std::ranges::find(splits, wanted->second, &Split::result_axis);
    if (split != splits.end()) add(member, split - splits.begin(), *split);
  }
  std::ranges::reverse(members);
  return TileRegion::Of(std::move(members));
}

// Of the members that stay outside, the largest that the region reads.
int64_t BytesLeftWhole(const TileRegion& region, const Dequantization& widening) {
  int64_t bytes = 0;
  for (const TileRegion::Member& member : region.members()) {
    for (const Instruction* operand : member.instruction->operands()) {
      if (region.Find(operand) == nullptr && std::ranges::count(widening.members, operand) > 0) {
        bytes = std::max(bytes, operand->shape().byte_size());
      }
    }
  }
  return bytes;
}

// A tile grows until it outweighs what each one repeats. A plan sizes its chunks so that dozens fit
// in the spare memory, but only one tile is live at a time.
int64_t TileBytes(int64_t repeated, const CompileOptions& options) {
  const int64_t cached = options.target.uses_gpu_kernels() ? kGpuTileBytes : kCpuTileBytes;
  const int64_t chunk = std::min(options.chunk_bytes, kLargestTileBytes);
  const int64_t room = options.plan != nullptr ? kPlannedChunksInTile * chunk : chunk;
  return std::min({std::max(cached, repeated), room, kLargestTileBytes});
}

// The columns, or the terms of a sum, that all the axes like that of `split` make up together.
int64_t WidthAlong(const Instruction& dot, const Split& split, int64_t side) {
  const auto kind = [&](const Split& it) {
    return std::pair(it.is_reduced(), it.operand_axes[1 - side] == kNoAxis);
  };
  int64_t width = 1;
  for (const Split& other : SplitsOf(dot)) {
    if (other.operand_axes[side] == kNoAxis || kind(other) != kind(split)) continue;
    width *= dot.operand(side)->shape().dim(other.operand_axes[side]);
  }
  return width;
}

// For `count` tiles or somewhat more, equal if they can be. `width` is that of all the units.
int64_t UnitsInTile(int64_t units, int64_t count, int64_t width) {
  for (int64_t more = count; more < 2 * count; ++more) {
    if (units % more == 0 && width / more % kLeastWidth == 0) return units / more;
  }
  return static_cast<int64_t>(std::bit_floor<uint64_t>(CeilDiv(units, count)));
}

std::optional<Tiling> TilingAlong(Instruction& dot, int64_t split_number, int64_t side,
                                  const Dequantization& widening, const CompileOptions& options) {
  const Split split = SplitsOf(dot)[split_number];
  if (split.operand_axes[side] == kNoAxis) return std::nullopt;
  std::optional<TileRegion> region = GrowRegion(dot, split_number, widening);
  const Shape& matrix = widening.value()->shape();
  const int64_t left_whole = region ? BytesLeftWhole(*region, widening) : 0;
  if (!region || left_whole >= matrix.byte_size()) return std::nullopt;

  // What each tile repeats. A batch divides at no cost.
  const bool is_batch = !split.is_reduced() && split.operand_axes[1 - side] != kNoAxis;
  int64_t repeated = is_batch ? 0 : dot.operand(1 - side)->shape().byte_size();
  if (split.is_reduced()) repeated = kBytesPerPartialSum * dot.shape().element_count();
  const int64_t width = is_batch ? region->units() * kLeastWidth : WidthAlong(dot, split, side);
  const int64_t tile_bytes = TileBytes(repeated, options);
  const int64_t count =
      std::min({CeilDiv(matrix.byte_size(), tile_bytes), width / kLeastWidth, region->units()});
  if (count < 2) return std::nullopt;
  const int64_t tile_units = UnitsInTile(region->units(), count, width);
  const double traffic = 2.0 * left_whole + 1.0 * repeated * count;
  return Tiling{
      *std::move(region), tile_units, {left_whole > tile_bytes ? left_whole : 0, traffic}};
}

}  // namespace

Instruction* TileDequantization(Instruction& dot, int64_t side, const Dequantization& widening,
                                const CompileOptions& options) {
  std::optional<Tiling> best;
  const int64_t split_count = std::ssize(SplitsOf(dot));
  for (int64_t number = 0; number < split_count; ++number) {
    std::optional<Tiling> tiling = TilingAlong(dot, number, side, widening, options);
    if (tiling && (!best || tiling->cost < best->cost)) best = std::move(tiling);
  }
  return best ? Tile(best->region, best->tile_units) : nullptr;
}

}  // namespace ferry
