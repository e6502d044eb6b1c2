#include "ferry/api/released/plan_search.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ferry/api/search/strategy_search.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/buffers/boundary.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr double kClearlySlower = 1.05;
constexpr int kMaxTightenings = 5;

struct Trial {
  CompileOptions options;
  Footprint footprint;
  int64_t live_bytes = 0;  // At the device's peak.
  double seconds = 0;
  std::string device_note;
  std::string host_note;
};

bool Fits(const Trial& trial, const MemoryLimits& limits) {
  return CheckLimits(trial.footprint, limits).ok();
}

// Of the arguments and results in one space. Donated ones count twice.
int64_t BoundaryBytes(const ModuleHeader& header, MemorySpace space) {
  int64_t bytes = 0;
  for (const Shape& side : {Shape::Tuple(header.parameter_shapes), header.result_shape}) {
    for (const Shape& leaf : side.Leaves()) bytes += leaf.space() == space ? leaf.byte_size() : 0;
  }
  return bytes;
}

bool HasSeveralLoops(const Module& module) {
  return std::ranges::count(module.PostOrder(), Opcode::kWhile, &Instruction::opcode) > 1;
}

class PlanSearch {
 public:
  PlanSearch(const Module& module, const CompileOptions& options, TrialCompiler compile)
      : module_(module), options_(options), limits_(LimitsOf(options)), compile_(compile) {}

  absl::StatusOr<CompileOptions> Run() const {
    FERRY_ASSIGN_OR_RETURN(const std::optional<Trial> fastest, Fastest(limits_));
    if (fastest) return fastest->options;
    FERRY_ASSIGN_OR_RETURN(const Trial smallest, Smallest());
    if (Fits(smallest, limits_)) return smallest.options;
    return Refusal(smallest);
  }

 private:
  std::vector<std::optional<int64_t>> Prices() const {
    if (options_.memory_price || !HasSeveralLoops(module_)) return {options_.memory_price};
    return {kMemoryPrices.begin(), kMemoryPrices.end()};
  }

  CompileOptions PlanFor(int64_t device_limit, std::optional<int64_t> price) const {
    const ModuleHeader& header = module_.header();
    const int64_t spare = device_limit - BoundaryBytes(header, MemorySpace::kDevice);
    const int64_t chunk = StreamingChunkBytes(spare, BoundaryBytes(header, MemorySpace::kHost));
    CompileOptions options = options_;
    options.device_memory_limit = device_limit;
    options.memory_price = price;
    options.chunk_bytes = std::min(options.chunk_bytes, chunk);
    return options;
  }

  absl::StatusOr<Trial> Try(const CompileOptions& options) const {
    const std::unique_ptr<Module> module = module_.Clone();
    FERRY_ASSIGN_OR_RETURN(const Program program, compile_(*module, options));
    const MemoryUsage memory(*module);
    return Trial{.options = options,
                 .footprint = FootprintOf(program),
                 .live_bytes = memory.peak_bytes(),
                 .seconds = Predictor(memory, options).of(module->entry()).seconds,
                 .device_note = program.device_peak_note,
                 .host_note = program.host_peak_note};
  }

  // Lowers the limits that the passes see, in growing steps, until the footprint meets `limits`.
  absl::StatusOr<Trial> Tighten(Trial trial, const MemoryLimits& limits) const {
    for (int round = 0; round < kMaxTightenings; ++round) {
      const Footprint before = trial.footprint;
      const int64_t device_excess = Excess(before.device_bytes, limits.device_bytes);
      const int64_t host_excess = Excess(before.host_bytes, limits.host_bytes);
      if (device_excess <= 0 && host_excess <= 0) break;
      CompileOptions options = trial.options;
      const auto lower = [&](std::optional<int64_t>& limit, int64_t used, int64_t excess) {
        if (excess <= 0) return;
        limit = std::max<int64_t>(0, std::min(*limit, used) - excess * (round + 1));
      };
      lower(options.device_memory_limit, trial.live_bytes, device_excess);
      lower(options.host_memory_limit, before.host_bytes, host_excess);
      FERRY_ASSIGN_OR_RETURN(trial, Try(options));
      const bool is_at_floor = trial.live_bytes > options.device_memory_limit &&
                               trial.footprint.device_bytes == before.device_bytes;
      if (is_at_floor && host_excess <= 0) break;
    }
    return trial;
  }

  // Time falls with the price until the stacks outgrow the memory, and then rises.
  absl::StatusOr<std::optional<Trial>> Fastest(const MemoryLimits& limits) const {
    std::optional<Trial> best;
    if (!limits.device_bytes) return best;
    double previous_seconds = -1;
    for (const std::optional<int64_t> price : Prices()) {
      FERRY_ASSIGN_OR_RETURN(Trial trial, Try(PlanFor(*limits.device_bytes, price)));
      if (std::exchange(previous_seconds, trial.seconds) == trial.seconds) continue;
      if (best && trial.seconds > best->seconds * kClearlySlower) break;
      if (best && trial.seconds >= best->seconds) continue;
      FERRY_ASSIGN_OR_RETURN(trial, Tighten(std::move(trial), limits));
      if (Fits(trial, limits) && (!best || trial.seconds < best->seconds)) best = std::move(trial);
    }
    return best;
  }

  // Does not depend on the device's limit, so the limit that it reports works when it is given. A
  // less frugal plan may happen to pack better, which asking for a byte less finds out.
  absl::StatusOr<Trial> Smallest() const {
    FERRY_ASSIGN_OR_RETURN(Trial smallest, MostFrugal());
    for (int round = 0; round < kMaxTightenings; ++round) {
      FERRY_ASSIGN_OR_RETURN(std::optional<Trial> smaller,
                             Fastest({smallest.footprint.device_bytes - 1, limits_.host_bytes}));
      if (!smaller) break;
      smallest = *std::move(smaller);
    }
    return smallest;
  }

  absl::StatusOr<Trial> MostFrugal() const {
    CompileOptions unplanned = options_;
    unplanned.device_memory_limit.reset();
    std::vector<CompileOptions> plans = {unplanned, PlanFor(0, options_.memory_price)};
    if (Prices().size() > 1) plans.push_back(PlanFor(0, kMemoryPrices[0]));
    std::vector<Trial> trials;
    for (const CompileOptions& plan : plans) {
      FERRY_ASSIGN_OR_RETURN(Trial trial, Try(plan));
      FERRY_ASSIGN_OR_RETURN(trials.emplace_back(),
                             Tighten(std::move(trial), {.host_bytes = limits_.host_bytes}));
    }
    return std::ranges::min(trials, {}, [&](const Trial& trial) {
      return std::pair(std::max<int64_t>(0, Excess(trial.footprint.host_bytes, limits_.host_bytes)),
                       trial.footprint.device_bytes);
    });
  }

  absl::Status Refusal(const Trial& smallest) const {
    const bool is_host = Excess(smallest.footprint.host_bytes, limits_.host_bytes) > 0;
    const int64_t limit = is_host ? *limits_.host_bytes : *limits_.device_bytes;
    const int64_t least = is_host ? smallest.footprint.host_bytes : smallest.footprint.device_bytes;
    const std::string message =
        Cat("the program does not fit in ", FormatByteSize(limit), " of ",
            is_host ? "host" : "device", " memory; the smallest limit that Ferry can meet is ",
            least, " bytes (", FormatByteSize(least), ")");
    return absl::ResourceExhaustedError(
        Cat(FormatDiagnostic(module_.source(), {}, "error", message), "\n",
            is_host ? smallest.host_note : smallest.device_note));
  }

  const Module& module_;
  const CompileOptions& options_;
  MemoryLimits limits_;
  TrialCompiler compile_;
};

}  // namespace

absl::StatusOr<CompileOptions> SearchPlan(const Module& module, const CompileOptions& options,
                                          TrialCompiler compile) {
  return PlanSearch(module, options, compile).Run();
}

}  // namespace ferry
