#include "ferry/passes/planning/tile_choice.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/geometry.h"
#include "ferry/passes/cost/unfused_estimates.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// An array that has to exist anyway may be this many tiles large before it is streamed. That only
// helps once it is on the host, and costs a copy of each tile.
constexpr int64_t kTilesInWholeArray = 4;
// A region's intermediates do not all live at once.
constexpr int64_t kTilesInRegion = 6;
// Matrix units work on blocks of about this size.
constexpr int64_t kPreferredMultiple = 64;

int64_t BytesOf(const Instruction* value) { return value->shape().byte_size(); }

// What stream-updates cuts into pieces, with no loop.
bool IsFlatWork(const Instruction& instruction) {
  return instruction.Has(kElementwise) || instruction.Is(Opcode::kReshape);
}

bool IsUniform(const Instruction& generator) {
  return generator.Is(Opcode::kBroadcast) && generator.operand(0)->shape().rank() == 0;
}

bool TouchesPart(const Instruction& instruction) {
  return instruction.Is(Opcode::kSlice) || instruction.Is(Opcode::kDynamicSlice) ||
         instruction.Is(Opcode::kDynamicUpdateSlice) || instruction.Is(Opcode::kGather);
}

// The array that makes it a seed, if any.
const Instruction* OversizedArray(const Instruction& seed, const Strategy& strategy) {
  const Instruction* largest = nullptr;
  if (BytesOf(&seed) > *strategy.tile_bytes && MayBeStored(seed) &&
      !seed.Is(Opcode::kDynamicUpdateSlice) && !TakesSmallPart(seed)) {
    largest = &seed;
  }
  if (!strategy.spare_bytes || IsFlatWork(seed) || TouchesPart(seed)) return largest;
  for (const Instruction* operand : seed.operands()) {
    if (operand->shape().is_array() && !IsGenerator(*operand) &&
        BytesOf(operand) > kTilesInWholeArray * *strategy.tile_bytes &&
        (largest == nullptr || BytesOf(operand) > BytesOf(largest))) {
      largest = operand;
    }
  }
  return largest;
}

struct RegionSizes {
  explicit RegionSizes(const TileRegion& region) {
    absl::flat_hash_set<const Instruction*> inputs;
    for (const TileRegion::Member& member : region.members()) {
      AddResult(member);
      is_flat &= IsFlatWork(*member.instruction);
      for (int64_t i = 0; i < member.instruction->operand_count(); ++i) {
        const Instruction* operand = member.instruction->operand(i);
        if (IsGenerator(*operand)) is_flat &= IsUniform(*operand);
        if (region.Find(operand) != nullptr || IsGenerator(*operand) ||
            !inputs.insert(operand).second) {
          continue;
        }
        if (member.split.operand_axes[i] == kNoAxis) {
          whole_inputs += BytesOf(operand);
          largest_whole = std::max(largest_whole, BytesOf(operand));
        } else {
          AddSliced(*operand, member.split.operand_axes[i]);
        }
      }
    }
  }

  void AddResult(const TileRegion::Member& member) {
    const Instruction* value = member.instruction;
    covered += BytesOf(value);
    if (member.split.is_reduced()) {
      const int64_t bytes = std::max(BytesOf(value), 4 * ElementCount(*value));
      accumulators += bytes;
      largest_whole = std::max(largest_whole, bytes);
    } else if (member.is_output) {
      AddSliced(*value, member.split.result_axis);
    } else if (IsStored(*value)) {
      stored += BytesOf(value);
      largest_stored = std::max(largest_stored, BytesOf(value));
    } else if (MayBeStored(*value)) {
      largest_shared = std::max(largest_shared, BytesOf(value));
    }
  }

  void AddSliced(const Instruction& value, int64_t axis) {
    sliced += BytesOf(&value);
    largest_sliced = std::max(largest_sliced, BytesOf(&value));
    if (Product(DimSpan(value.shape().dims()).first(axis)) > 1) strided += BytesOf(&value);
  }

  int64_t covered = 0;
  int64_t stored = 0;  // Intermediates.
  int64_t largest_stored = 0;
  int64_t largest_shared = 0;
  int64_t sliced = 0;  // Inputs and outputs.
  int64_t largest_sliced = 0;
  int64_t strided = 0;
  int64_t whole_inputs = 0;
  int64_t accumulators = 0;
  int64_t largest_whole = 0;
  bool is_flat = true;
};

// One if the region is best left whole.
int64_t WantedTileCount(const RegionSizes& sizes, const Strategy& strategy) {
  const int64_t tile = *strategy.tile_bytes;
  const int64_t largest = sizes.stored > 0 ? sizes.largest_stored : sizes.largest_shared;
  const int64_t total = std::max(sizes.stored, largest);
  const bool saves = largest > tile && 2 * total >= 3 * sizes.largest_sliced;
  const int64_t streamed = std::max(largest, sizes.largest_sliced);
  const bool streams = strategy.spare_bytes && streamed > kTilesInWholeArray * tile &&
                       sizes.largest_whole < streamed;
  if (!saves && !streams) return 1;
  return std::max(CeilDiv(streamed, tile), CeilDiv(total + sizes.sliced, kTilesInRegion * tile));
}

// A divisor saves the last, smaller tile, which has kernels of its own.
int64_t TileUnits(const TileRegion& region, int64_t count) {
  const int64_t most = std::clamp<int64_t>(region.units() / count, 1, region.most_units_in_tile());
  const int64_t step = most >= 2 * kPreferredMultiple ? kPreferredMultiple : 1;
  const int64_t first = most / step * step;
  for (int64_t units = first, tries = 0; 2 * units > most && tries < 4096; units -= step, ++tries) {
    if (region.units() % units == 0) return units;
  }
  return first;
}

// Each tile reads the whole inputs, and writes, reads and adds a partial result. An axis with too
// few units leaves the rest to a loop within the loop, with accumulators of its own.
double RepeatedBytes(const RegionSizes& sizes, int64_t count, int64_t units, int64_t tile_bytes) {
  const int64_t largest = std::max(sizes.largest_stored, sizes.largest_sliced);
  const double nesting = largest / units > tile_bytes ? 3 : 1;
  return static_cast<double>(count) * (sizes.whole_inputs + 4.0 * sizes.accumulators * nesting) +
         nesting * sizes.sliced + sizes.strided;
}

}  // namespace

Instructions FindTileSeeds(const Computation& computation, const Strategy& strategy) {
  std::vector<std::pair<int64_t, Instruction*>> sized;
  for (Instruction* instruction : computation.PostOrder()) {
    const Instruction* array = OversizedArray(*instruction, strategy);
    if (array != nullptr && !SplitsOf(*instruction).empty()) {
      sized.emplace_back(ElementCount(*array), instruction);
    }
  }
  std::ranges::stable_sort(sized, std::greater(), [](const auto& it) { return it.first; });
  Instructions seeds;
  for (const auto& [elements, seed] : sized) seeds.push_back(seed);
  return seeds;
}

std::optional<TileChoice> ChooseTiles(const RegionFinder& finder, Instruction* seed,
                                      const Strategy& strategy,
                                      absl::flat_hash_set<const Instruction*>& settled) {
  const Instruction* array = OversizedArray(*seed, strategy);
  if (array == nullptr) return std::nullopt;
  std::optional<TileChoice> best;
  std::pair<int64_t, double> best_score;
  Instructions met;
  const int64_t split_count = std::ssize(SplitsOf(*seed));
  for (int64_t number = 0; number < split_count; ++number) {
    std::optional<TileRegion> region = finder.Grow(seed, number, ElementCount(*array));
    if (!region) continue;
    const RegionSizes sizes(*region);
    for (const TileRegion::Member& member : region->members()) met.push_back(member.instruction);
    if (sizes.is_flat && !strategy.tiles_updates) break;
    const int64_t count = WantedTileCount(sizes, strategy);
    if (count < 2) continue;
    // Sizes that differ by a few statistics count as equal.
    const int64_t covered = (sizes.covered + BytesOf(array) / 4) / CeilDiv(BytesOf(array), 2);
    const std::pair score(-covered,
                          RepeatedBytes(sizes, count, region->units(), *strategy.tile_bytes));
    if (best && best_score <= score) continue;
    best_score = score;
    const int64_t tile_units = TileUnits(*region, count);
    best = TileChoice{*std::move(region), tile_units};
  }
  for (const Instruction* other : best ? Instructions() : met) {
    if (ElementCount(*other) == ElementCount(*array)) settled.insert(other);
  }
  return best;
}

}  // namespace ferry
