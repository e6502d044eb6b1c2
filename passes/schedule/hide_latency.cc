#include "ferry/passes/schedule/hide_latency.h"

#include <algorithm>
#include <array>
#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/schedule/overlap_scheduler.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// Shares of the spare memory to try.
constexpr std::array kBudgetShares = {0.0, 1.0 / 16, 1.0 / 8, 1.0 / 4, 1.0 / 2, 3.0 / 4, 1.0};
constexpr size_t kLongSchedule = 4000;
// More memory has to save this share of the time.
constexpr double kWorthwhileGain = 0.005;

// The device memory that overlap may add.
int64_t SpareBytes(const MemoryUsage& memory, const CompileOptions& options) {
  if (options.device_memory_limit) {
    return std::max<int64_t>(0, *options.device_memory_limit - memory.peak_bytes());
  }
  // A program that does little but stream needs room for the pieces before and after this one.
  int64_t largest_transfer = 0;
  for (const auto& flow : memory.flows().callees_first()) {
    for (const FlowStep& step : flow->steps()) {
      if (!TransferDirection(*step.instruction)) continue;
      largest_transfer = std::max(largest_transfer, TransferBytes(*step.instruction));
    }
  }
  return std::max(memory.peak_bytes() / 3, 2 * largest_transfer);
}

// Without repeats: under a tight limit nothing is spare, and nearly all budgets are the same.
std::vector<OverlapBudget> BudgetsToTry(const OverlapProblem& problem, int64_t spare,
                                        bool takes_all) {
  const int64_t base = std::ranges::max(problem.profile);
  std::vector<OverlapBudget> budgets;
  for (const double share : kBudgetShares) {
    if (takes_all && share < 1) continue;
    const auto extra = static_cast<int64_t>(share * spare);
    const int64_t total = base + extra;
    // Early loads can crowd out late stores, and values that stay can crowd out both.
    for (const int64_t for_loads : {total, base + extra / 2}) {
      for (const int64_t for_round_trips : {int64_t{0}, base + extra / 2, total}) {
        const OverlapBudget budget = {for_round_trips, for_loads, total};
        if (std::ranges::count(budgets, budget) == 0) budgets.push_back(budget);
        if (problem.round_trips.empty()) break;
      }
    }
  }
  return budgets;
}

OverlapSchedule ChooseSchedule(const OverlapProblem& problem, int64_t spare,
                               const CompileOptions& options) {
  // A plan has set the spare memory aside for this, and a long schedule is dear to simulate.
  const bool takes_all = options.plan != nullptr && problem.nodes.size() > kLongSchedule;
  std::vector<OverlapSchedule> candidates;
  for (const OverlapBudget& budget : BudgetsToTry(problem, spare, takes_all)) {
    candidates.push_back(ScheduleOverlap(problem, budget, options.target.hardware));
  }
  const double best = std::ranges::min_element(candidates, {}, &OverlapSchedule::seconds)->seconds;
  std::erase_if(candidates, [&](const OverlapSchedule& candidate) {
    return candidate.seconds > best * (1 + kWorthwhileGain);
  });
  return std::move(*std::ranges::min_element(candidates, {}, [](const OverlapSchedule& candidate) {
    return std::pair(candidate.peak_bytes, candidate.seconds);
  }));
}

void Apply(const OverlapSchedule& schedule, const Dataflow& flow) {
  Computation& computation = flow.computation();
  Instructions order;
  for (const int32_t position : schedule.order) order.push_back(flow.order()[position]);
  computation.SetOrder(order);
  for (const OverlapProblem::RoundTrip* trip : schedule.cancelled) {
    for (const int32_t load : trip->loads) {
      Instruction* done = flow.order()[load + 1];
      Instruction* original = flow.order()[trip->store]->operand(0);
      done->ReplaceAllUsesWith(Builder(done).Reshape(original, done->shape().dims()));
      computation.RemoveIfDead(done);
    }
  }
}

// Whether there is anything to move, and no done has been moved from its start yet.
bool IsReadyToOverlap(const Dataflow& flow) {
  const auto is_async = [](const FlowStep& step) { return step.until > step.position; };
  return std::ranges::any_of(flow.steps(), is_async) &&
         std::ranges::all_of(flow.steps(), [&](const FlowStep& step) {
           return !is_async(step) ||
                  (step.until == step.position + 1 && EngineOf(*step.instruction));
         });
}

// Of the entry, or of all the other computations.
bool HideLatencyIn(Module& module, bool entry, int64_t limit, const MemoryUsage& memory,
                   const CompileOptions& options) {
  const Predictor predictor(memory, options);
  const int64_t spare = std::max<int64_t>(0, limit - memory.peak_bytes());
  bool changed = false;
  for (const auto& flow : memory.flows().callees_first()) {
    if ((&flow->computation() == module.entry()) != entry || !IsReadyToOverlap(*flow)) continue;
    const OverlapProblem problem = DescribeOverlapProblem(*flow, memory, predictor);
    Apply(ChooseSchedule(problem, entry ? spare : spare / 2, options), *flow);
    changed = true;
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> HideLatency(Module& module, const CompileOptions& options) {
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  const auto has_job = [](const Computation* computation) {
    return std::ranges::any_of(computation->instructions(),
                               [](const Instruction* it) { return EngineOf(*it).has_value(); });
  };
  if (!options.overlap || std::ranges::none_of(module.ControlFlowComputations(), has_job)) {
    return false;
  }
  const MemoryUsage before(module);
  const int64_t limit = before.peak_bytes() + SpareBytes(before, options);
  // Loops and branches go first, since the entry's profile includes theirs.
  if (!HideLatencyIn(module, /*entry=*/false, limit, before, options)) {
    return HideLatencyIn(module, /*entry=*/true, limit, before, options);
  }
  HideLatencyIn(module, /*entry=*/true, limit, MemoryUsage(module), options);
  return true;
}

}  // namespace ferry
