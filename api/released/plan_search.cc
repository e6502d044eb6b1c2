#include "ferry/api/released/plan_search.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferry/api/search/refusal.h"
#include "ferry/api/search/strategy_search.h"
#include "ferry/passes/analysis/buffers/boundary.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr double kClearlySlower = 1.05;
constexpr int kMaxTightenings = 5;

struct Attempt {
  CompileOptions options;
  Footprint footprint;
  int64_t live_bytes = 0;  // At the device's peak.
  double seconds = 0;
  std::string device_note;
  std::string host_note;
};

bool Fits(const Attempt& attempt, const MemoryLimits& limits) {
  return CheckLimits(attempt.footprint, limits).ok();
}

// In one space. Unlike in BoundaryBytes, a donated argument and its result count twice.
int64_t ArgumentAndResultBytes(const ModuleHeader& header, MemorySpace space) {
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
    FERRY_ASSIGN_OR_RETURN(const std::optional<Attempt> fastest, Fastest(limits_));
    if (fastest) return fastest->options;
    FERRY_ASSIGN_OR_RETURN(const Attempt smallest, Smallest());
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
    const int64_t spare = device_limit - ArgumentAndResultBytes(header, MemorySpace::kDevice);
    const int64_t chunk =
        StreamingChunkBytes(spare, ArgumentAndResultBytes(header, MemorySpace::kHost));
    CompileOptions options = options_;
    options.device_memory_limit = device_limit;
    options.memory_price = price;
    options.chunk_bytes = std::min(options.chunk_bytes, chunk);
    return options;
  }

  absl::StatusOr<Attempt> Try(const CompileOptions& options) const {
    const std::unique_ptr<Module> module = module_.Clone();
    FERRY_ASSIGN_OR_RETURN(const Program program, compile_(*module, options));
    const MemoryUsage memory(*module);
    return Attempt{.options = options,
                   .footprint = FootprintOf(program),
                   .live_bytes = memory.peak_bytes(),
                   .seconds = Predictor(memory, options).of(module->entry()).seconds,
                   .device_note = program.device_peak_note,
                   .host_note = program.host_peak_note};
  }

  // Lowers the limits that the passes see, in growing steps, until the footprint meets `limits`.
  absl::StatusOr<Attempt> Tighten(Attempt attempt, const MemoryLimits& limits) const {
    for (int round = 0; round < kMaxTightenings; ++round) {
      const Footprint before = attempt.footprint;
      const int64_t device_excess = Excess(before.device_bytes, limits.device_bytes);
      const int64_t host_excess = Excess(before.host_bytes, limits.host_bytes);
      if (device_excess <= 0 && host_excess <= 0) break;
      CompileOptions options = attempt.options;
      const auto lower = [&](std::optional<int64_t>& limit, int64_t used, int64_t excess) {
        if (excess <= 0) return;
        limit = std::max<int64_t>(0, std::min(*limit, used) - excess * (round + 1));
      };
      lower(options.device_memory_limit, attempt.live_bytes, device_excess);
      lower(options.host_memory_limit, before.host_bytes, host_excess);
      FERRY_ASSIGN_OR_RETURN(attempt, Try(options));
      const bool is_at_floor = attempt.live_bytes > options.device_memory_limit &&
                               attempt.footprint.device_bytes == before.device_bytes;
      if (is_at_floor && host_excess <= 0) break;
    }
    return attempt;
  }

  // Time falls with the price until the stacks outgrow the memory, and then rises.
  absl::StatusOr<std::optional<Attempt>> Fastest(const MemoryLimits& limits) const {
    std::optional<Attempt> best;
    if (!limits.device_bytes) return best;
    double previous_seconds = -1;
    for (const std::optional<int64_t> price : Prices()) {
      FERRY_ASSIGN_OR_RETURN(Attempt attempt, Try(PlanFor(*limits.device_bytes, price)));
      if (std::exchange(previous_seconds, attempt.seconds) == attempt.seconds) continue;
      if (best && attempt.seconds > best->seconds * kClearlySlower) break;
      if (best && attempt.seconds >= best->seconds) continue;
      FERRY_ASSIGN_OR_RETURN(attempt, Tighten(std::move(attempt), limits));
      if (Fits(attempt, limits) && (!best || attempt.seconds < best->seconds))
        best = std::move(attempt);
    }
    return best;
  }

  // Does not depend on the device's limit, so the limit that it reports works when it is given. A
  // less frugal plan may happen to pack better, which asking for a byte less finds out.
  absl::StatusOr<Attempt> Smallest() const {
    FERRY_ASSIGN_OR_RETURN(Attempt smallest, MostFrugal());
    for (int round = 0; round < kMaxTightenings; ++round) {
      FERRY_ASSIGN_OR_RETURN(std::optional<Attempt> smaller,
                             Fastest({smallest.footprint.device_bytes - 1, limits_.host_bytes}));
      if (!smaller) break;
      smallest = *std::move(smaller);
    }
    return smallest;
  }

  absl::StatusOr<Attempt> MostFrugal() const {
    CompileOptions unplanned = options_;
    unplanned.device_memory_limit.reset();
    std::vector<CompileOptions> plans = {unplanned, PlanFor(0, options_.memory_price)};
    if (Prices().size() > 1) plans.push_back(PlanFor(0, kMemoryPrices[0]));
    std::vector<Attempt> attempts;
    for (const CompileOptions& plan : plans) {
      FERRY_ASSIGN_OR_RETURN(Attempt attempt, Try(plan));
      FERRY_ASSIGN_OR_RETURN(attempts.emplace_back(),
                             Tighten(std::move(attempt), {.host_bytes = limits_.host_bytes}));
    }
    return std::ranges::min(attempts, {}, [&](const Attempt& attempt) {
      return std::pair(
          std::max<int64_t>(0, Excess(attempt.footprint.host_bytes, limits_.host_bytes)),
          attempt.footprint.device_bytes);
    });
  }

  absl::Status Refusal(const Attempt& smallest) const {
    const bool is_host = Excess(smallest.footprint.host_bytes, limits_.host_bytes) > 0;
    const int64_t limit = is_host ? *limits_.host_bytes : *limits_.device_bytes;
    const int64_t least = is_host ? smallest.footprint.host_bytes : smallest.footprint.device_bytes;
    return DoesNotFit(module_, is_host ? "host" : "device", limit, least,
                      is_host ? smallest.host_note : smallest.device_note);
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
