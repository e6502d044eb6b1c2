#include "ferry/passes/schedule/evict_values.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/planning/eviction_planner.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/passes/planning/room.h"
#include "ferry/passes/schedule/flat_arrays.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

using Action = EvictionPlan::Action;

// Carries out a plan. Each value has one stand-in at a time, which its readers are pointed to.
class Rewriter {
 public:
  explicit Rewriter(const Dataflow& flow)
      : flow_(flow), stand_ins_(flow.values().size()), host_copies_(flow.values().size()) {}

  void Apply(const EvictionPlan& plan) && {
    for (const Action& action : plan.actions) {
      if (action.kind == Action::Kind::kLoad) {
        stand_ins_[action.subject] = Move(host_copies_[action.subject], MemorySpace::kDevice);
      } else {
        Execute(action);
      }
    }
    // Views and tuples need no place of their own: each comes just before its first user.
    const absl::flat_hash_set<const Instruction*> placed(order_.begin(), order_.end());
    Computation& computation = flow_.computation();
    Instructions order = computation.parameters();
    order.insert(order.end(), order_.begin(), order_.end());
    for (Instruction* other : computation.instructions()) {
      if (!placed.contains(other) && !other->Is(Opcode::kParameter)) order.push_back(other);
    }
    computation.SetOrder(order);
    for (Instruction* instruction : order) computation.RemoveIfDead(instruction);
  }

 private:
  void Execute(const Action& action) {
    const FlowStep& step = flow_.steps()[action.subject];
    Instruction* instruction = step.instruction;
    if (action.kind == Action::Kind::kRun) {
      instruction->SetOperands(CurrentOperands(step));
    } else {
      instruction = flow_.computation().AddClone(*instruction, CurrentOperands(step));
      MarkDecision(*instruction, Decision::kRecompute);
      for (const int32_t value : action.defined) stand_ins_[value] = Output(instruction, value);
    }
    order_.push_back(instruction);
    for (const int32_t value : action.stored) {
      host_copies_[value] = Move(Output(instruction, value), MemorySpace::kHost);
    }
  }

  Instruction* Output(Instruction* instruction, int32_t id) const {
    const ArrayValue& value = flow_.values()[id];
    const int32_t leaf = flow_.steps()[value.step].outputs[value.output].leaf;
    return Builder(instruction).Part(instruction, instruction->shape().LeafIndices()[leaf]);
  }

  Instruction* Move(Instruction* array, MemorySpace to) {
    order_.push_back(Builder(array).Copy(array, to));
    MarkDecision(*order_.back(), Decision::kOffload);
    return order_.back();
  }

  Instructions CurrentOperands(const FlowStep& step) const {
    Instructions operands = step.instruction->operands();
    absl::Span<const ByteView> views = step.operands;
    for (Instruction*& operand : operands) {
      const int64_t count = operand->shape().leaf_count();
      operand = Current(operand, views.first(count));
      views.remove_prefix(count);
    }
    return operands;
  }

  Instruction* Current(Instruction* operand, absl::Span<const ByteView> views) const {
    const auto has_stand_in = [&](const ByteView& view) {
      return stand_ins_[view.value] != nullptr;
    };
    if (std::ranges::none_of(views, has_stand_in)) return operand;
    Builder builder(operand);
    Instructions leaves = builder.Leaves(operand);
    for (size_t i = 0; i < views.size(); ++i) {
      if (has_stand_in(views[i])) leaves[i] = ViewOfStandIn(views[i], leaves[i]->shape());
    }
    return builder.Nest(operand->shape(), leaves);
  }

  Instruction* ViewOfStandIn(const ByteView& view, const Shape& shape) const {
    Instruction* array = stand_ins_[view.value];
    Builder builder(array);
    if (!flow_.IsWhole(view)) {
      const int64_t begin = view.offset / ByteWidth(shape.type());
      array = FlatSlice(builder, array, {begin, begin + shape.element_count()});
    }
    return builder.Reshape(array, shape.dims());
  }

  const Dataflow& flow_;
  Instructions stand_ins_;    // By value. Null while the original serves.
  Instructions host_copies_;  // By value.
  Instructions order_;
};

EvictionPlan ChoosePlan(const EvictionProblem& problem, EvictionBudget budget,
                        const Hardware& hardware) {
  budget.device_bytes = std::max(budget.device_bytes, problem.LeastPeak());
  EvictionPlan cheapest = PlanEvictions(problem, budget, hardware);
  // What is merely cheaper to park may have filled the host before what has to be parked came.
  for (const int64_t share : {2, 4, 1024}) {
    if (cheapest.peak_bytes <= budget.device_bytes || cheapest.host_bytes < budget.host_bytes / 2) {
      break;
    }
    EvictionBudget sparing = budget;
    sparing.reserved_host_bytes = budget.host_bytes - budget.host_bytes / share;
    EvictionPlan plan = PlanEvictions(problem, sparing, hardware);
    if (plan.peak_bytes < cheapest.peak_bytes) cheapest = std::move(plan);
  }
  if (cheapest.peak_bytes <= budget.device_bytes) return cheapest;
  budget.prefers_offloading = true;
  EvictionPlan leanest = PlanEvictions(problem, budget, hardware);
  return std::move(leanest.peak_bytes < cheapest.peak_bytes ? leanest : cheapest);
}

bool IsAsynchronous(const FlowStep& step) { return step.until > step.position; }

}  // namespace

absl::StatusOr<bool> EvictValues(Module& module, const CompileOptions& options) {
  if (!options.device_memory_limit) return false;
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  const MemoryUsage memory(module);
  const int64_t limit = *options.device_memory_limit -
                        (options.plan != nullptr ? options.plan->budget.prefetch_bytes : 0);
  if (memory.peak_bytes() <= limit) return false;
  const Predictor predictor(memory, options);
  int64_t host_room = HostRoom(module, options);

  // Callers go first, since an eviction around a loop is paid once, and one inside it every time.
  absl::flat_hash_map<const Computation*, int64_t> rooms = {
      {module.entry(), limit - memory.resident_bytes()}};
  bool changed = false;
  for (const auto& flow : std::views::reverse(memory.flows().callees_first())) {
    const auto found = rooms.find(&flow->computation());
    if (found == rooms.end() || memory.of(found->first).peak <= found->second ||
        std::ranges::any_of(flow->steps(), IsAsynchronous)) {
      continue;
    }
    const int64_t room = found->second;
    const EvictionPlan plan = ChoosePlan(DescribeEvictionProblem(*flow, memory, predictor),
                                         {room, host_room}, options.target.hardware);
    for (size_t id = 0; id < flow->steps().size(); ++id) {
      for (const Computation* callee : flow->steps()[id].operation->callees()) {
        rooms[callee] = room - plan.live_bytes[id];
      }
    }
    if (plan.actions.size() == flow->steps().size()) continue;
    host_room -= plan.host_bytes;
    Rewriter(*flow).Apply(plan);
    changed = true;
  }
  return changed;
}

}  // namespace ferry
