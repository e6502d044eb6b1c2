#include "ferry/codegen/spilling/spill_choice.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "ferry/codegen/lowering/buffer_assignment.h"
#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// Writing wears the drive, so it has to save more time than it takes.
constexpr double kWearFactor = 2;
// And writing nothing at all, which needs no spill directory, is worth this much.
constexpr double kReadOnlySurcharge = 1.1;
// Prices within about this share of each other count as equal.
constexpr double kPriceStep = 0.05;

double CostOf(const HostRange& range, const Hardware& hardware) {
  return range.read_bytes / hardware.disk_read_rate +
         kWearFactor * range.written_bytes / hardware.disk_write_rate +
         range.requests * hardware.disk_seconds;
}

// Its last bytes, if it can be cut.
HostRange Shortened(HostRange range, int64_t bytes) {
  const int64_t left = RoundDown(range.bytes.size - bytes, kBufferAlignment);
  if (!range.is_divisible || left <= 0) return range;
  const double share = 1 - static_cast<double>(left) / range.bytes.size;
  range.bytes = range.bytes.Part(left, range.bytes.size - left);
  for (double* it : {&range.read_bytes, &range.written_bytes, &range.requests}) *it *= share;
  return range;
}

// Cheapest bytes first. Ranges of one price, such as a model's layers, are taken evenly from all
// over, so that the disk works beside the others' transfers and not before or after them.
void SortByPrice(std::vector<HostRange>& ranges, const Hardware& hardware) {
  constexpr uint32_t kGoldenRatio = 0x9E3779B9;
  std::vector<std::pair<std::pair<double, uint32_t>, HostRange>> keyed;
  for (const HostRange& range : ranges) {
    const double grade =
        std::round(std::log(CostOf(range, hardware) / range.bytes.size) / kPriceStep);
    keyed.emplace_back(std::pair(grade, static_cast<uint32_t>(keyed.size()) * kGoldenRatio), range);
  }
  std::ranges::sort(keyed, {}, [](const auto& it) { return it.first; });
  std::ranges::copy(std::views::values(keyed), ranges.begin());
}

struct Cover {
  std::vector<HostRange> ranges;
  double cost = std::numeric_limits<double>::infinity();
};

// A covering knapsack. Ranges are taken by price while they leave something to cover. Each of the
// others would finish the job, and the cheapest finish wins, less what it makes needless.
Cover CheapestCover(const std::vector<HostRange>& ranges, int64_t bytes, const Hardware& hardware) {
  std::vector<HostRange> taken;
  double taken_cost = 0;
  Cover best;
  for (const HostRange& range : ranges) {
    if (range.bytes.size < bytes) {
      taken.push_back(range);
      taken_cost += CostOf(range, hardware);
      bytes -= range.bytes.size;
      continue;
    }
    std::vector<HostRange> finished = {Shortened(range, bytes)};
    int64_t spare = finished[0].bytes.size - bytes;
    double cost = taken_cost + CostOf(finished[0], hardware);
    for (const HostRange& earlier : std::views::reverse(taken)) {
      if (earlier.bytes.size > spare) {
        finished.push_back(earlier);
      } else {
        spare -= earlier.bytes.size;
        cost -= CostOf(earlier, hardware);
      }
    }
    if (cost < best.cost) best = {std::move(finished), cost};
  }
  return best;
}

}  // namespace

std::optional<std::vector<HostRange>> ChooseSpills(std::vector<HostRange> ranges, int64_t bytes,
                                                   int64_t most_whole_bytes, bool may_write,
                                                   const Hardware& hardware) {
  std::erase_if(ranges, [&](const HostRange& it) { return it.whole_bytes > most_whole_bytes; });
  SortByPrice(ranges, hardware);
  Cover best = CheapestCover(ranges, bytes, hardware);
  if (best.ranges.empty()) return std::nullopt;
  std::erase_if(ranges,
                [](const HostRange& it) { return it.is_divisible || it.written_bytes > 0; });
  Cover read_only = CheapestCover(ranges, bytes, hardware);
  if (!read_only.ranges.empty() &&
      (!may_write || read_only.cost <= kReadOnlySurcharge * best.cost)) {
    best = std::move(read_only);
  }
  std::ranges::sort(best.ranges, {}, [](const HostRange& it) { return BeginOf(it.bytes); });
  return std::move(best.ranges);
}

}  // namespace ferry
