#include "ferry/api/search/plan_trials.h"

#include <algorithm>
#include <utility>

#include "ferry/api/search/limits.h"
#include "ferry/passes/analysis/buffers/boundary.h"
#include "ferry/passes/apply/draft_plan.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/passes/schedule/unroll_loops.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr int kMaxTightenings = 5;
// In work(), each round of scheduling counts an instruction this many times, since overlapping the
// transfers is the dearest part of a trial.
constexpr int64_t kWorkOfScheduling = 2;
// This many tilings count as one more pass over the module, since each region is grown on a fresh
// order of its computation.
constexpr int64_t kTilingsPerWork = 100;
// Gaps between buffers take about one part in kGapShare of a long schedule's temporaries. That is
// kept back from the start, since finding it out would cost a round.
constexpr int64_t kLongSchedule = 8000;
constexpr int64_t kGapShare = 10;

}  // namespace

CompileOptions OptionsUnder(const Plan& plan, CompileOptions options) {
  options.plan = std::make_shared<Plan>(plan);
  options.device_memory_limit = plan.budget.device_bytes;
  options.host_memory_limit = plan.budget.host_bytes;
  options.chunk_bytes = plan.budget.chunk_bytes;
  options.memory_price.reset();
  if (!plan.budget.unrolls) options.unroll_limit = 0;
  return options;
}

PlanTrials::PlanTrials(const Module& module, const Pipeline& pipeline,
                       const CompileOptions& options, SizeLowering lower, TrialTimer timer)
    : module_(module),
      options_(options),
      to_order_(pipeline.After("apply-plan").Before("offload-stacks").Unverified()),
      to_schedule_(pipeline.From("offload-stacks").Unverified()),
      lower_(std::move(lower)),
      timer_(std::move(timer)) {}

absl::StatusOr<std::optional<Trial>> PlanTrials::Try(const Strategy& strategy,
                                                     const MemoryLimits& limits, Loops loops) {
  CompileOptions options = options_;
  options.host_memory_limit = limits.host_bytes;
  std::optional<Trial> trial;
  // Homes are chosen before the staging of host calls is known, so they too may have to give way.
  for (int round = 1; round <= kMaxTightenings; ++round) {
    const std::unique_ptr<Module> draft = module_.Clone();
    FERRY_ASSIGN_OR_RETURN(Plan plan, DraftPlan(*draft, strategy, options));
    work_ +=
        InstructionCount(*draft) * (kTilingsPerWork + std::ssize(plan.tilings)) / kTilingsPerWork;
    plan.budget.unrolls = loops == Loops::kUnrolled;
    if (plan.budget.unrolls && (options_.unroll_limit == 0 || !HasLoopsToUnroll(*draft))) break;
    const std::string key = Cat(ToJson(plan), limits.device_bytes.value_or(-1));
    if (!tried_.insert(key).second && round == 1) break;
    FERRY_RETURN_IF_ERROR(to_order_.Run(*draft, OptionsUnder(plan, options_)));
    work_ += InstructionCount(*draft);
    FERRY_ASSIGN_OR_RETURN(trial, Schedule(*draft, std::move(plan), limits));
    trial->strategy = strategy;
    const int64_t excess = Excess(trial->footprint.host_bytes, limits.host_bytes);
    if (excess <= 0 || trial->plan.homes.empty() ||
        Excess(trial->footprint.device_bytes, limits.device_bytes) > 0) {
      break;
    }
    int64_t parked = BoundaryBytes(module_, MemorySpace::kHost);
    for (const Plan::Home& home : trial->plan.homes) parked += home.bytes;
    const int64_t less = std::min(*options.host_memory_limit, parked) - excess * round;
    options.host_memory_limit = round + 1 < kMaxTightenings ? std::max<int64_t>(0, less) : 0;
  }
  return trial;
}

absl::StatusOr<Trial> PlanTrials::Schedule(const Module& ordered, Plan plan,
                                           const MemoryLimits& limits) {
  if (InstructionCount(ordered) > kLongSchedule) {
    int64_t& budget = *plan.budget.device_bytes;
    budget -=
        std::max<int64_t>(0, budget - BoundaryBytes(ordered, MemorySpace::kDevice)) / kGapShare;
  }
  Trial trial;
  for (int round = 1;; ++round) {
    const int64_t previous_bytes = trial.footprint.device_bytes;
    const CompileOptions options = OptionsUnder(plan, options_);
    const std::shared_ptr<Module> module = ordered.Clone();
    FERRY_RETURN_IF_ERROR(to_schedule_.Run(*module, options));
    FERRY_ASSIGN_OR_RETURN(const Program program, lower_(*module, options));
    work_ += kWorkOfScheduling * InstructionCount(*module);
    const MemoryUsage memory(*module);
    trial = {plan,
             module,
             FootprintOf(program),
             Predictor(memory, options).of(module->entry()).seconds,
             program.device_peak_note,
             program.host_peak_note};

    const int64_t device_excess = Excess(trial.footprint.device_bytes, limits.device_bytes);
    const int64_t host_excess = Excess(trial.footprint.host_bytes, limits.host_bytes);
    const bool is_hopeless = Excess(memory.peak_bytes(), limits.device_bytes) > 0;
    const bool is_at_floor = is_hopeless || (memory.peak_bytes() > plan.budget.device_bytes &&
                                             trial.footprint.device_bytes == previous_bytes);
    const bool tightens_device = device_excess > 0 && !is_at_floor;
    const bool tightens_host = host_excess > 0 && plan.budget.host_bytes > 0 && !is_hopeless;
    if (round > kMaxTightenings || (!tightens_device && !tightens_host)) {
      if (timer_ && device_excess <= 0) {
        FERRY_ASSIGN_OR_RETURN(trial.seconds, timer_(*module, program, trial.seconds));
      }
      return trial;
    }
    const auto lowered = [&](int64_t budget, int64_t used, int64_t excess) {
      return std::max<int64_t>(0, std::min(budget, used) - excess * round);
    };
    Plan::Budget& budget = plan.budget;
    if (tightens_device) {
      budget.device_bytes = lowered(*budget.device_bytes, memory.peak_bytes(), device_excess);
    }
    if (tightens_host) {
      budget.host_bytes = lowered(*budget.host_bytes, trial.footprint.host_bytes, host_excess);
    }
  }
}

}  // namespace ferry
