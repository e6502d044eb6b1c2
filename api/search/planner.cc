#include "ferry/api/search/planner.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "ferry/api/search/limits.h"
#include "ferry/api/search/refusal.h"
#include "ferry/api/search/strategy_search.h"
#include "ferry/passes/analysis/buffers/boundary.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// See PlanTrials::work. What a smallest limit may take to find, beyond its first trial.
constexpr int64_t kWorkForSmallest = 100'000;
// The smallest limit is a few of the smallest tiles, and steps that cannot be tiled. A limit of
// this many such tiles is taken to be above it.
constexpr int64_t kTilesClearOfSmallest = 64;
// LeastHostMemory takes tiles of which about this many fill the device.
constexpr int64_t kTilesInDevice = 32;
// How often to ask for a byte less of the device, and to halve the range of host limits. Both stop
// sooner once their trials have taken kWorkForBisecting.
constexpr int kMostShavings = 5;
constexpr int kHostRounds = 8;
constexpr int64_t kWorkForBisecting = 200'000;
// Economize looks for another plan only if temporaries are one part in this many of the host's use.
constexpr int64_t kHostOverTemporaries = 3;
constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max() / 2;
constexpr double kClearlyFaster = 0.98;
constexpr std::string_view kDiskHint =
    "\nnote: with a spill directory (--spill-directory=DIR), what does not fit goes to the disk";

bool Fits(const Trial& trial, const MemoryLimits& limits) {
  return CheckLimits(trial.footprint, limits).ok();
}

absl::Status Refusal(const Module& module, std::string_view space, int64_t limit, int64_t least,
                     std::string_view notes) {
  return DoesNotFit(module, space, limit, least, Cat(notes, space == "host" ? kDiskHint : ""));
}

}  // namespace

Planner::Planner(const Module& module, const Pipeline& pipeline, const CompileOptions& options,
                 SizeLowering lower, TrialTimer timer)
    : module_(module),
      pipeline_(pipeline),
      options_(options),
      lower_(std::move(lower)),
      timer_(std::move(timer)),
      limits_(LimitsOf(options)) {}

absl::StatusOr<Trial> Planner::Fit() const {
  // A lucky search might fit a little below the smallest limit. Such limits are refused anyway, so
  // that whatever fits one limit fits every larger one.
  std::optional<Trial> smallest;
  const int64_t device = limits_.device_bytes.value_or(0);
  const int64_t boundary = BoundaryBytes(module_, MemorySpace::kDevice);
  const int64_t host = limits_.host_bytes.value_or(0);
  if (limits_.device_bytes && host > 0 && boundary - host > device) return LastResort(nullptr);
  const bool is_clear = InstructionCount(module_) > kLargestClimbingModule &&
                        device / kTilesClearOfSmallest >= LeastTileBytes(module_) &&
                        limits_.host_bytes.value_or(boundary) >= boundary;
  if (!is_clear) {
    FERRY_ASSIGN_OR_RETURN(smallest, LeastDeviceMemory(limits_.host_bytes));
    if (!Fits(*smallest, limits_)) return LastResort(&*smallest);
    if (!limits_.device_bytes) return *std::move(smallest);
  }
  PlanTrials trials = NewTrials();
  FERRY_ASSIGN_OR_RETURN(
      std::optional<Trial> fastest,
      SearchStrategies(module_, options_, limits_, smallest ? &*smallest : nullptr, trials));
  if (fastest && (!smallest || fastest->seconds <= smallest->seconds)) return *std::move(fastest);
  if (!smallest) {
    FERRY_ASSIGN_OR_RETURN(smallest, LeastDeviceMemory(limits_.host_bytes));
  }
  return Fits(*smallest, limits_) ? *std::move(smallest) : LastResort(&*smallest);
}

absl::StatusOr<Trial> Planner::Economize(Trial trial) const {
  // Only temporaries can be traded for arithmetic.
  const int64_t host = trial.footprint.host_bytes;
  const int64_t temporaries = host - BoundaryBytes(*trial.module, MemorySpace::kHost);
  if (temporaries < host / kHostOverTemporaries) return trial;
  FERRY_ASSIGN_OR_RETURN(std::optional<Trial> least, LeastHostMemory());
  if (least && Fits(*least, limits_) && least->seconds < trial.seconds) return *std::move(least);
  return trial;
}

absl::StatusOr<std::optional<Trial>> Planner::Improve(const Trial& written) const {
  const double seconds = written.seconds;
  std::optional<Trial> best;
  if (options_.memory_price || module_.ControlFlowComputations().size() == 1) return best;
  if (InstructionCount(module_) <= kLargestClimbingModule) {
    // What any smaller limit would find, where that is quick to learn.
    FERRY_ASSIGN_OR_RETURN(const Trial smallest, LeastDeviceMemory(limits_.host_bytes));
    if (written.footprint.device_bytes / kShortClimb <= smallest.footprint.device_bytes) {
      PlanTrials climb = NewTrials();
      FERRY_ASSIGN_OR_RETURN(
          best,
          SearchStrategies(module_, options_, {written.footprint.device_bytes, limits_.host_bytes},
                           &smallest, climb, /*may_move_arguments=*/false));
    }
    if (best && best->seconds >= kClearlyFaster * seconds) best.reset();
  }
  std::vector<std::optional<int64_t>> prices = PricesFor(module_, options_);
  std::ranges::reverse(prices);
  PlanTrials trials = NewTrials();
  for (const std::optional<int64_t> price : prices) {
    const double before = best ? best->seconds : seconds;
    for (const std::optional<int64_t> tile :
         {std::optional<int64_t>(), {LargestStoredBytes(module_)}}) {
      for (const Loops loops : {Loops::kUnrolled, Loops::kRolled}) {
        if (trials.work() > kWorkForSmallest) return best;
        FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial,
                               trials.Try({*limits_.device_bytes, price, tile}, limits_, loops));
        if (trial && Fits(*trial, limits_) && trial->seconds < kClearlyFaster * seconds &&
            (!best || trial->seconds < best->seconds)) {
          best = std::move(trial);
        }
      }
    }
    if (InstructionCount(module_) > kLargestClimbingModule && (!best || best->seconds >= before))
      break;
  }
  return best;
}

// Does not depend on the device's limit, so the limit that it gives works when it is given.
absl::StatusOr<Trial> Planner::LeastDeviceMemory(std::optional<int64_t> host_limit) const {
  const int64_t tile = LeastTileBytes(module_);
  const std::optional<int64_t> price = PricesFor(module_, options_).front();
  const std::vector<Strategy> strategies = {
      {.price = price, .tile_bytes = tile, .spare_bytes = 0, .moves_arguments = true},
      {.price = price,
       .tile_bytes = tile,
       .spare_bytes = 0,
       .moves_arguments = true,
       .tiles_updates = true},
      {.price = price, .tile_bytes = 4 * tile, .spare_bytes = 0, .moves_arguments = true},
      {.price = price, .spare_bytes = 0, .moves_arguments = true},
      {.price = price, .tile_bytes = tile},
      {.price = price},
      {.price = options_.memory_price}};
  // Less is better: first how far the host's limit is missed, then the device's bytes.
  const auto size = [&](const Trial& trial) {
    return std::pair(std::max<int64_t>(0, Excess(trial.footprint.host_bytes, host_limit)),
                     trial.footprint.device_bytes);
  };
  PlanTrials trials = NewTrials();
  std::optional<Trial> smallest;
  const auto consider = [&](const Strategy& strategy, Loops loops) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial,
                           trials.Try(strategy, {.host_bytes = host_limit}, loops));
    if (trial && (!smallest || size(*trial) < size(*smallest))) smallest = std::move(trial);
    return absl::OkStatus();
  };
  for (const Strategy& strategy : strategies) {
    if (smallest && size(*smallest).first == 0 && trials.work() > kWorkForSmallest) break;
    FERRY_RETURN_IF_ERROR(consider(strategy, Loops::kRolled));
  }
  // With no room on the host, only unrolled loops can give up single layers.
  if (host_limit.has_value() && *host_limit < BoundaryBytes(module_, MemorySpace::kDevice)) {
    FERRY_RETURN_IF_ERROR(consider({0, price}, Loops::kUnrolled));
    // A less frugal schedule may pack better, which asking for a byte less finds out.
    for (int round = 0; round < kMostShavings && size(*smallest).first == 0; ++round) {
      const MemoryLimits less = {smallest->footprint.device_bytes - 1, host_limit};
      if (*less.device_bytes < BoundaryBytes(module_, MemorySpace::kDevice) ||
          trials.work() > kWorkForBisecting) {
        break;
      }
      FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial,
                             trials.Try({*less.device_bytes, price}, less, Loops::kUnrolled));
      if (!trial || !Fits(*trial, less)) break;
      smallest = std::move(trial);
    }
  }
  // With room on the device, some of what annotations send to the host stays behind.
  for (const Loops loops : {Loops::kRolled, Loops::kUnrolled}) {
    if (size(*smallest).first == 0) break;
    FERRY_RETURN_IF_ERROR(consider({kUnlimited, options_.memory_price}, loops));
  }
  return *std::move(smallest);
}

// Does not depend on the host's limit. Unset if the device's cannot be met with any.
absl::StatusOr<std::optional<Trial>> Planner::LeastHostMemory() const {
  const int64_t device = limits_.device_bytes.value_or(kUnlimited);
  const int64_t tile = std::max(LeastTileBytes(module_), CeilPowerOfTwo(device / kTilesInDevice));
  PlanTrials trials = NewTrials();
  std::optional<Trial> least;
  for (const Loops loops : {Loops::kUnrolled, Loops::kRolled}) {
    if (least || BoundaryBytes(module_, MemorySpace::kDevice) > device) break;
    FERRY_ASSIGN_OR_RETURN(least, trials.Try({device, options_.memory_price}, {device}, loops));
    if (least && !Fits(*least, {.device_bytes = device})) least.reset();
  }
  // Device memory that no array has as its home is lost to the host, so small modules try for less.
  for (const int64_t spare : {device / 4, device / 32}) {
    const Strategy strategy = {device, PricesFor(module_, options_).front(), tile, spare, true};
    int64_t too_little =
        BoundaryBytes(module_, MemorySpace::kHost) +
        std::max<int64_t>(0, BoundaryBytes(module_, MemorySpace::kDevice) - device);
    std::optional<int64_t> host;
    for (int round = 0; round < kHostRounds && trials.work() < kWorkForBisecting; ++round) {
      FERRY_ASSIGN_OR_RETURN(std::optional<Trial> trial,
                             trials.Try(strategy, {device, host}, Loops::kRolled));
      const bool fits = trial && Fits(*trial, {.device_bytes = device});
      if (fits && (!least || trial->footprint.host_bytes < least->footprint.host_bytes)) {
        least = std::move(trial);
      } else if (host) {
        too_little = *host;
      }
      if (!least || least->footprint.host_bytes <= too_little) break;
      host = std::midpoint(too_little, least->footprint.host_bytes);
    }
  }
  if (least) return least;
  FERRY_ASSIGN_OR_RETURN(least, LeastDeviceMemory(std::nullopt));
  if (!Fits(*least, {.device_bytes = device})) least.reset();
  return least;
}

// No plan has fitted so far. The host is to blame if more of it would do, unless the user wants
// none. `smallest` is for the host's limit, and null if even both limits together are too little.
absl::StatusOr<Trial> Planner::LastResort(const Trial* smallest) const {
  const bool host_fits = smallest != nullptr && Fits(*smallest, {.host_bytes = limits_.host_bytes});
  const int64_t host = limits_.host_bytes.value_or(0);
  const bool has_tried_all =
      host_fits &&
      (host == 0 || smallest->footprint.host_bytes + smallest->footprint.device_bytes <= host);
  if (!has_tried_all) {
    FERRY_ASSIGN_OR_RETURN(std::optional<Trial> least, LeastHostMemory());
    if (least && Fits(*least, limits_)) return *std::move(least);
    if (least) {
      const std::string other =
          host_fits ? Cat("note: or, with the host memory that it has, a device limit of ",
                          ExactSize(smallest->footprint.device_bytes), "\n")
                    : "";
      return Refusal(module_, "host", *limits_.host_bytes, least->footprint.host_bytes,
                     other + least->host_note);
    }
  }
  if (smallest == nullptr) {
    FERRY_ASSIGN_OR_RETURN(const Trial found, LeastDeviceMemory(limits_.host_bytes));
    return Fits(found, limits_) ? absl::StatusOr<Trial>(found) : RefuseBelow(found);
  }
  return RefuseBelow(*smallest);
}

absl::Status Planner::RefuseBelow(const Trial& smallest) const {
  if (Fits(smallest, {.host_bytes = limits_.host_bytes})) {
    return Refusal(module_, "device", *limits_.device_bytes, smallest.footprint.device_bytes,
                   smallest.device_note);
  }
  return Refusal(module_, "host", *limits_.host_bytes, smallest.footprint.host_bytes,
                 Cat("note: with that, the smallest device limit is ",
                     ExactSize(smallest.footprint.device_bytes), "\n", smallest.host_note));
}

}  // namespace ferry
