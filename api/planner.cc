#include "ferry/api/planner.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ferry/api/plan_search.h"
#include "ferry/api/strategy_search.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/unfused_estimates.h"
#include "ferry/passes/planning/boundary.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// See PlanTrials::work. What a smallest limit may take to find, beyond its first trial.
constexpr int64_t kWorkForSmallest = 100'000;
// The smallest limit is a few of the smallest tiles, and steps that cannot be tiled. A limit of
// this many such tiles is taken to be above it, if a plan for it has room to spare.
constexpr int64_t kTilesClearOfSmallest = 128;
constexpr int kHostBisections = 6;
constexpr double kClearlyFaster = 0.98;

bool Fits(const Trial& trial, const MemoryLimits& limits) {
  return CheckLimits(trial.footprint, limits).ok();
}

std::string Exactly(int64_t bytes) { return Cat(bytes, " bytes (", FormatByteSize(bytes), ")"); }

absl::Status Refusal(const Module& module, std::string_view space, int64_t limit, int64_t least,
                     std::string_view notes) {
  const std::string message =
      Cat("the program does not fit in ", FormatByteSize(limit), " of ", space,
          " memory; the smallest limit that Ferry can meet is ", Exactly(least));
  return absl::ResourceExhaustedError(
      Cat(FormatDiagnostic(module.source(), {}, "error", message), "\n", notes));
}

}  // namespace

Planner::Planner(const Module& module, const Pipeline& pipeline, const CompileOptions& options,
                 SizeLowering lower)
    : module_(module),
      pipeline_(pipeline),
      options_(options),
      lower_(std::move(lower)),
      limits_(LimitsOf(options)) {}

absl::StatusOr<Trial> Planner::Fit() const {
  // Near the smallest limit the search may be lucky. No limit below it is accepted all the same, so
  // that whatever fits one limit fits every larger one.
  std::optional<Trial> smallest;
  const int64_t device = limits_.device_bytes.value_or(0);
  const int64_t boundary = BoundaryBytes(module_, MemorySpace::kDevice);
  const bool is_clear = device / kTilesClearOfSmallest >= LeastTileBytes(module_) &&
                        limits_.host_bytes.value_or(boundary) >= boundary;
  if (!is_clear) {
    FERRY_ASSIGN_OR_RETURN(smallest, LeastDeviceMemory(limits_.host_bytes));
    if (!Fits(*smallest, limits_)) return LastResort(*smallest);
    if (!limits_.device_bytes) return *std::move(smallest);
  }
  PlanTrials trials = NewTrials();
  FERRY_ASSIGN_OR_RETURN(std::optional<Trial> fastest,
                         SearchStrategies(module_, options_, limits_, trials));
  if (fastest && (!smallest || fastest->seconds <= smallest->seconds)) return *std::move(fastest);
  if (!smallest) {
    FERRY_ASSIGN_OR_RETURN(smallest, LeastDeviceMemory(limits_.host_bytes));
  }
  return Fits(*smallest, limits_) ? *std::move(smallest) : LastResort(*smallest);
}

absl::StatusOr<std::optional<Trial>> Planner::Improve(double seconds) const {
  std::optional<Trial> best;
  const std::vector<std::optional<int64_t>> prices = PricesFor(module_, options_);
  const std::vector<Computation*> computations = module_.ControlFlowComputations();
  if (options_.memory_price || computations.size() == 1) return best;
  PlanTrials trials = NewTrials();
  for (const std::optional<int64_t> tile :
       {std::optional<int64_t>(), {LargestStoredBytes(module_)}}) {
    const Strategy strategy = {*limits_.device_bytes, prices.back(), tile};
    for (const Loops loops : {Loops::kUnrolled, Loops::kRolled}) {
      FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial, trials.Try(strategy, limits_, loops));
      if (trial && Fits(*trial, limits_) && trial->seconds < kClearlyFaster * seconds &&
          (!best || trial->seconds < best->seconds)) {
        best = std::move(trial);
      }
    }
  }
  return best;
}

// Depends neither on the device's limit nor on unrolling, so the limit that it gives works when it
// is given, for loops of any length.
absl::StatusOr<Trial> Planner::LeastDeviceMemory(std::optional<int64_t> host_limit) const {
  const int64_t tile = LeastTileBytes(module_);
  const std::optional<int64_t> price = PricesFor(module_, options_).front();
  const std::vector<Strategy> strategies = {{0, price, tile, 0, true},
                                            {0, price, tile, 0, true, 0, true},
                                            {0, price, 4 * tile, 0, true},
                                            {0, price, {}, 0, true},
                                            {0, price, tile},
                                            {0, price},
                                            {0, options_.memory_price}};
  const auto size = [&](const Trial& trial) {
    const int64_t host = trial.footprint.host_bytes;
    return std::pair(std::max(host, host_limit.value_or(host)) - host_limit.value_or(host),
                     trial.footprint.device_bytes);
  };
  PlanTrials trials = NewTrials();
  std::optional<Trial> smallest;
  for (const Strategy& strategy : strategies) {
    if (smallest && size(*smallest).first == 0 && trials.work() > kWorkForSmallest) break;
    FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial,
                           trials.Try(strategy, {.host_bytes = host_limit}, Loops::kRolled));
    if (trial && (!smallest || size(*trial) < size(*smallest))) smallest = std::move(trial);
  }
  return *std::move(smallest);
}

// Does not depend on the host's limit. Unset if the device's cannot be met with any.
absl::StatusOr<std::optional<Trial>> Planner::LeastHostMemory() const {
  const int64_t device = limits_.device_bytes.value_or(std::numeric_limits<int64_t>::max() / 2);
  const int64_t tile = std::max(LeastTileBytes(module_), device / kTilesClearOfSmallest);
  const Strategy strategy = {device, PricesFor(module_, options_).front(), tile, device / 64, true};
  PlanTrials trials = NewTrials();
  FERRY_ASSIGN_OR_RETURN(std::optional<Trial> least,
                         trials.Try(strategy, {.device_bytes = device}, Loops::kRolled));
  if (!Fits(*least, {.device_bytes = device})) {
    FERRY_ASSIGN_OR_RETURN(least, LeastDeviceMemory(std::nullopt));
    if (!Fits(*least, {.device_bytes = device})) return std::nullopt;
  }
  int64_t too_little = BoundaryBytes(module_, MemorySpace::kHost) +
                       std::max<int64_t>(0, BoundaryBytes(module_, MemorySpace::kDevice) - device);
  for (int round = 0; round < kHostBisections && trials.work() < 2 * kWorkForSmallest; ++round) {
    const int64_t step = round == 0 ? 0 : (least->footprint.host_bytes - too_little) / 2;
    const MemoryLimits limits = {device, too_little + step};
    if (limits.host_bytes >= least->footprint.host_bytes) break;
    if (round == 0 && too_little > BoundaryBytes(module_, MemorySpace::kHost)) continue;
    FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial,
                           trials.Try(strategy, limits, Loops::kRolled));
    if (trial && Fits(*trial, limits)) {
      least = std::move(trial);
    } else {
      too_little = *limits.host_bytes;
    }
  }
  return least;
}

// `smallest` does not fit. The host is to blame if more of it would do, unless the user wants none.
absl::StatusOr<Trial> Planner::LastResort(const Trial& smallest) const {
  const bool host_fits = Fits(smallest, {.host_bytes = limits_.host_bytes});
  if (limits_.host_bytes && (limits_.host_bytes > 0 || !host_fits)) {
    FERRY_ASSIGN_OR_RETURN(std::optional<Trial> least, LeastHostMemory());
    if (least && Fits(*least, limits_) && (!host_fits || least->footprint.host_bytes > 0)) {
      return *std::move(least);
    }
    if (least && !Fits(*least, limits_)) {
      const std::string other =
          host_fits ? Cat("note: or, with this much host memory, a device limit of ",
                          Exactly(smallest.footprint.device_bytes), "\n")
                    : "";
      return Refusal(module_, "host", *limits_.host_bytes, least->footprint.host_bytes,
                     other + least->host_note);
    }
  }
  if (!host_fits) {
    return Refusal(module_, "host", *limits_.host_bytes, smallest.footprint.host_bytes,
                   Cat("note: with that, the smallest device limit is ",
                       Exactly(smallest.footprint.device_bytes), "\n", smallest.host_note));
  }
  return Refusal(module_, "device", *limits_.device_bytes, smallest.footprint.device_bytes,
                 smallest.device_note);
}

}  // namespace ferry
