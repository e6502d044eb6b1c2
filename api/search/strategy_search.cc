#include "ferry/api/search/strategy_search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <set>
#include <utility>

#include "ferry/api/search/limits.h"
#include "ferry/passes/analysis/buffers/boundary.h"
#include "ferry/passes/analysis/scan_pairs.h"
#include "ferry/passes/cost/unfused_estimates.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr int64_t kSmallestTile = kKiB;
// Tiling what is this common, such as every activation of a deep model, takes long and gains
// little.
constexpr size_t kMostTiledValues = 1000;
constexpr int64_t kTilesInDevice = 16;
// In 256ths of the device.
constexpr std::array<int64_t, 9> kSpareShares = {0, 4, 8, 16, 32, 64, 128, 192, 256};
constexpr int64_t kHalfSpare = 6;  // The rung of kSpareShares that is half the device.
constexpr std::array<int64_t, 6> kPrefetchShares = {0, 4, 8, 16, 32, 64};
// See PlanTrials::work. About five seconds of one core.
constexpr int64_t kWork = 300'000;
constexpr size_t kMostStrategies = 64;
constexpr int kMostPasses = 4;
// A miss is measured in this fraction of the device, so that a few bytes do not steer the search.
constexpr int64_t kExcessSteps = 32;
// Unrolling waits for the search's end unless this many such trials can be afforded.
constexpr int64_t kUnrolledTrialsInSearch = 16;
constexpr size_t kMostUnrolledAfterwards = 4;
// A step of the search has to gain this much.
constexpr double kLeastGain = 0.002;
// So that arguments stay where the caller has them, unless moving them clearly pays.
constexpr double kMovedArgumentSurcharge = 1.01;

// A place on each ladder of choices.
struct Point {
  enum Ladder : uint8_t { kPrice, kSpare, kTile, kUpdates, kMoves, kPrefetch, kLadderCount };
  std::array<int64_t, kLadderCount> rungs = {};
  friend auto operator<=>(const Point&, const Point&) = default;
};

// Less is better: first how far the limits are missed, then the time.
using Score = std::pair<int64_t, double>;

bool IsBetter(const Score& a, const Score& b) {
  return a.first != b.first ? a.first < b.first : a.second < b.second * (1 - kLeastGain);
}

// Of the intermediate arrays, in descending order, and last zero.
std::vector<int64_t> StoredSizes(const Module& module) {
  std::vector<int64_t> sizes = {0};
  for (const Computation* computation : module.ControlFlowComputations()) {
    for (const Instruction* value : computation->instructions()) {
      if (value->shape().is_array() && MayBeStored(*value) &&
          !value->Is(Opcode::kDynamicUpdateSlice)) {
        sizes.push_back(value->shape().byte_size());
      }
    }
  }
  std::ranges::sort(sizes, std::greater());
  return sizes;
}

class Search {
 public:
  Search(const Module& module, const CompileOptions& options, std::optional<int64_t> host_limit,
         PlanTrials& trials, bool may_move_arguments)
      : module_(module),
        may_move_arguments_(may_move_arguments),
        limits_{.host_bytes = host_limit},
        boundary_(BoundaryBytes(module, MemorySpace::kDevice)),
        unplanned_floor_(boundary_ + WorkingSetBytes(*module.entry())),
        trials_(trials),
        prices_(PricesFor(module, options)),
        tiles_{LeastTileBytes(module)} {
    const int64_t largest = LargestStoredBytes(module);
    while (*tiles_.back() < largest) tiles_.emplace_back(2 * *tiles_.back());
    tiles_.emplace_back();
  }

  absl::StatusOr<std::optional<Trial>> Run(int64_t device_limit, const Trial* smallest) && {
    std::vector<Point> starts;
    int64_t rung = 0;
    if (smallest != nullptr && InstructionCount(module_) <= kLargestClimbingModule) {
      starts = {PointOf(smallest->strategy)};
      rung = smallest->footprint.device_bytes;
      const bool is_short = device_limit / kShortClimb <= rung;
      while (rung < device_limit && trials_.work() < (is_short ? 2 * kWork : kWork / 2)) {
        SetLimit(rung);
        FERRY_RETURN_IF_ERROR(TryWithoutRestructuring({prices_[starts[0].rungs[Point::kPrice]]}));
        FERRY_ASSIGN_OR_RETURN(starts[0], Descend(WithOtherStarts(starts[0]), /*passes=*/1));
        rung += rung / 4 + 1;
      }
    }
    SetLimit(device_limit);
    FERRY_RETURN_IF_ERROR(TryWithoutRestructuring(prices_));
    // A fresh search between two rungs could be luckier than those of all larger limits.
    const bool has_arrived = rung >= device_limit && best_;
    if (!has_arrived) starts = starts.empty() ? std::vector{Guess()} : WithOtherStarts(starts[0]);
    FERRY_RETURN_IF_ERROR(Descend(starts, has_arrived ? 0 : kMostPasses).status());
    if (!best_ && smallest != nullptr) {
      FERRY_RETURN_IF_ERROR(Descend({PointOf(smallest->strategy)}, kMostPasses).status());
    }
    // Arrays that loops carry may need far more room than a descent gains anything by making.
    for (Point roomy = Guess();
         !best_ && roomy.rungs[Point::kSpare] + 1 < std::ssize(kSpareShares);) {
      roomy.rungs[Point::kSpare] = std::max(roomy.rungs[Point::kSpare] + 1, kHalfSpare);
      FERRY_RETURN_IF_ERROR(Visit(roomy).status());
    }
    FERRY_RETURN_IF_ERROR(UnrollTheBest());
    return std::move(best_);
  }

 private:
  void SetLimit(int64_t device_limit) {
    limits_.device_bytes = device_ = device_limit;
    visited_.clear();
    still_rolled_.clear();
    work_limit_ = trials_.work() + kWork - std::min(trials_.work(), kWork / 3);
  }

  absl::Status UnrollTheBest() {
    std::ranges::stable_sort(still_rolled_, {}, [](const auto& it) { return it.first; });
    for (size_t i = 0; i < std::min(still_rolled_.size(), kMostUnrolledAfterwards); ++i) {
      // The first may run over, unless the module is long as it is.
      const bool is_first = i == 0 && WorkOf(Loops::kRolled) < kWork / 4;
      const int64_t next = std::max(WorkOf(Loops::kRolled), WorkOf(Loops::kUnrolled));
      if (!is_first && trials_.work() + next > work_limit_) break;
      FERRY_RETURN_IF_ERROR(Try(still_rolled_[i].second, Loops::kUnrolled).status());
    }
    return absl::OkStatus();
  }

  // Of a strategy for the least memory.
  Point PointOf(const Strategy& strategy) const {
    Point point;
    point.rungs[Point::kSpare] = std::ssize(kSpareShares) - 1;
    point.rungs[Point::kTile] = std::ranges::count_if(tiles_, [&](std::optional<int64_t> it) {
      return it && (!strategy.tile_bytes || it < strategy.tile_bytes);
    });
    point.rungs[Point::kMoves] = 1;
    point.rungs[Point::kUpdates] = strategy.tiles_updates ? 1 : 0;
    return point;
  }

  // Time is far from smooth in the size of tiles, so a descent may miss the largest.
  std::vector<Point> WithOtherStarts(const Point& point) const {
    std::vector<Point> starts = {point, Guess(), point, point};
    starts[2].rungs[Point::kTile] = std::ssize(tiles_) - 2;
    starts[3].rungs[Point::kTile] =
        std::min(starts[1].rungs[Point::kTile] + 2, std::ssize(tiles_) - 2);
    return starts;
  }

  int64_t Share(int64_t share) const { return static_cast<int64_t>(device_ / 256.0 * share); }

  Strategy At(const Point& point) const {
    return {.device_bytes = device_,
            .price = prices_[point.rungs[Point::kPrice]],
            .tile_bytes = tiles_[point.rungs[Point::kTile]],
            .spare_bytes = Share(kSpareShares[point.rungs[Point::kSpare]]),
            .moves_arguments = point.rungs[Point::kMoves] == 1,
            .prefetch_bytes = Share(kPrefetchShares[point.rungs[Point::kPrefetch]]),
            .tiles_updates = point.rungs[Point::kUpdates] == 1};
  }

  bool Exists(const Point& point, int ladder) const {
    const std::array sizes = {prices_.size(), kSpareShares.size(), tiles_.size(),
                              size_t{2},      size_t{2},           kPrefetchShares.size()};
    const int64_t lowest = ladder == Point::kMoves && boundary_ > device_ ? 1 : 0;
    return point.rungs[ladder] >= lowest && point.rungs[ladder] < sizes[ladder];
  }

  // Straight-line code that stores more than the device holds wants all the room that it can get.
  // Loops have their long-lived arrays as lineages, which compete with the arguments.
  Point Guess() const {
    int64_t stored = 0;
    for (const Instruction* value : module_.entry()->instructions()) {
      if (RunsAlone(*value) && value->shape().is_array()) stored += value->shape().byte_size();
    }
    Point point;
    point.rungs[Point::kPrice] = std::min<int64_t>(2, std::ssize(prices_) - 1);
    point.rungs[Point::kSpare] = stored > device_ ? kHalfSpare : 3;
    point.rungs[Point::kTile] = std::ranges::count_if(tiles_, [&](std::optional<int64_t> it) {
      return it && *it * 2 <= device_ / kTilesInDevice;
    });
    point.rungs[Point::kTile] = std::min(point.rungs[Point::kTile], std::ssize(tiles_) - 2);
    point.rungs[Point::kPrefetch] = 3;
    point.rungs[Point::kMoves] = boundary_ > device_ / 2 ? 1 : 0;
    return point;
  }

  // The schedule alone decides layer by layer, which beats whole stacks where it is enough.
  absl::Status TryWithoutRestructuring(const std::vector<std::optional<int64_t>>& prices) {
    std::optional<Score> previous;
    const int64_t before = trials_.work();
    for (const std::optional<int64_t> price : prices) {
      if (unplanned_floor_ > device_ || trials_.work() > before + kWork / 3) break;
      const Strategy strategy = {.device_bytes = device_, .price = price};
      FERRY_ASSIGN_OR_RETURN(std::optional<Score> score, Try(strategy, Loops::kUnrolled));
      FERRY_ASSIGN_OR_RETURN(const std::optional<Score> rolled, Try(strategy, Loops::kRolled));
      if (!score) score = rolled;
      if (score && previous && score->first == 0 && score->second > 1.05 * previous->second) break;
      if (score && score->first == 0) previous = score;
    }
    return absl::OkStatus();
  }

  // Unset if it comes to a plan that was tried before.
  absl::StatusOr<std::optional<Score>> Try(const Strategy& strategy, Loops loops) {
    const int64_t before = trials_.work();
    FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial, trials_.Try(strategy, limits_, loops));
    if (!trial) return std::nullopt;
    last_work_[static_cast<int>(loops)] = trials_.work() - before;
    const auto excess = [&](int64_t bytes, std::optional<int64_t> limit) {
      return CeilDiv(std::max<int64_t>(0, Excess(bytes, limit)), device_ / kExcessSteps + 1);
    };
    const bool moves = std::ranges::any_of(trial->plan.homes, [](const Plan::Home& home) {
      return !home.arguments.empty() || !home.results.empty();
    });
    const Score score(excess(trial->footprint.device_bytes, limits_.device_bytes) +
                          excess(trial->footprint.host_bytes, limits_.host_bytes),
                      trial->seconds * (moves ? kMovedArgumentSurcharge : 1));
    if (score.first == 0 && (may_move_arguments_ || !moves) &&
        (!best_ || score.second < best_seconds_)) {
      best_seconds_ = score.second;
      best_ = std::move(trial);
    }
    return score;
  }

  absl::StatusOr<std::optional<Score>> Visit(const Point& point) {
    if (!visited_.insert(point).second) return Score(std::numeric_limits<int64_t>::max(), 0);
    const Strategy strategy = At(point);
    FERRY_ASSIGN_OR_RETURN(std::optional<Score> score, Try(strategy, Loops::kRolled));
    if (!score) return score;
    if (!unrolls_in_search_) {
      still_rolled_.emplace_back(*score, strategy);
      return score;
    }
    FERRY_ASSIGN_OR_RETURN(const std::optional<Score> unrolled, Try(strategy, Loops::kUnrolled));
    unrolls_in_search_ = WorkOf(Loops::kUnrolled) * kUnrolledTrialsInSearch <= kWork;
    return unrolls_in_search_ && unrolled ? std::min(*score, *unrolled) : *score;
  }

  int64_t WorkOf(Loops loops) const { return last_work_[static_cast<int>(loops)]; }

  bool MayGoOn() const {
    const int64_t next = trials_.work() + WorkOf(Loops::kRolled) + WorkOf(Loops::kUnrolled);
    return next <= work_limit_ + (best_ ? 0 : kWork / 2) && visited_.size() < kMostStrategies;
  }

  absl::StatusOr<Point> Descend(const std::vector<Point>& starts, int passes) {
    Point here = starts[0];
    Score score(std::numeric_limits<int64_t>::max(), 0);
    for (const Point& start : starts) {
      FERRY_ASSIGN_OR_RETURN(const std::optional<Score> found, Visit(start));
      if (!found || !IsBetter(*found, score)) continue;
      here = start;
      score = *found;
    }
    for (bool has_moved = true; std::exchange(has_moved, false) && passes-- > 0;) {
      for (int ladder = 0; ladder < Point::kLadderCount; ++ladder) {
        // Each ladder first in the direction that saves memory, if memory is what is missing.
        const int64_t leaner = ladder == Point::kPrice || ladder == Point::kTile ? -1 : 1;
        const int64_t first_step = score.first > 0 ? leaner : -leaner;
        for (const int64_t step : {first_step, -first_step}) {
          const Point start = here;
          Point next = here;
          for (next.rungs[ladder] += step; Exists(next, ladder) && MayGoOn();
               next.rungs[ladder] += step) {
            FERRY_ASSIGN_OR_RETURN(const std::optional<Score> found, Visit(next));
            if (!found) continue;
            if (!IsBetter(*found, score)) break;
            here = next;
            score = *found;
            has_moved = true;
          }
          if (here != start) break;
        }
      }
    }
    return here;
  }

  const Module& module_;
  const bool may_move_arguments_;
  MemoryLimits limits_;
  int64_t device_ = 0;
  int64_t work_limit_ = 0;
  const int64_t boundary_;
  const int64_t unplanned_floor_;  // With no homes and no tiles.
  PlanTrials& trials_;
  const std::vector<std::optional<int64_t>> prices_;
  std::vector<std::optional<int64_t>> tiles_;  // Ascending, and last none.
  std::set<Point> visited_;
  bool unrolls_in_search_ = true;
  std::array<int64_t, 2> last_work_ = {};  // Of a trial, by Loops.
  std::vector<std::pair<Score, Strategy>> still_rolled_;
  std::optional<Trial> best_;
  double best_seconds_ = 0;
};

}  // namespace

std::vector<std::optional<int64_t>> PricesFor(const Module& module, const CompileOptions& options) {
  if (options.memory_price || FindScanPairs(module).empty()) return {options.memory_price};
  return {kMemoryPrices.begin(), kMemoryPrices.end()};
}

int64_t LargestStoredBytes(const Module& module) { return StoredSizes(module).front(); }

int64_t LeastTileBytes(const Module& module) {
  int64_t largest_argument = 0;
  for (const Shape& leaf : Shape::Tuple(module.header().parameter_shapes).Leaves()) {
    largest_argument = std::max(largest_argument, leaf.byte_size());
  }
  const std::vector<int64_t> sizes = StoredSizes(module);
  const int64_t largest = std::max(sizes.front(), largest_argument / 64);
  const int64_t least = std::clamp(largest_argument / 16, largest / 4096, largest / 64);
  const int64_t too_common = sizes[std::min(kMostTiledValues, sizes.size() - 1)];
  return std::max({kSmallestTile, FloorPowerOfTwo(least), CeilPowerOfTwo(too_common)});
}

absl::StatusOr<std::optional<Trial>> SearchStrategies(const Module& module,
                                                      const CompileOptions& options,
                                                      const MemoryLimits& limits,
                                                      const Trial* smallest, PlanTrials& trials,
                                                      bool may_move_arguments) {
  return Search(module, options, limits.host_bytes, trials, may_move_arguments)
      .Run(*limits.device_bytes, smallest);
}

}  // namespace ferry
