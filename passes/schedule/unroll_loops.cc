#include "ferry/passes/schedule/unroll_loops.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/engines.h"
#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

constexpr int64_t kFewIterations = 32;
constexpr int64_t kSmallSliceBytes = 32 << 10;

bool IsControlFlow(const Instruction& instruction) {
  return instruction.Is(Opcode::kWhile) || instruction.Is(Opcode::kConditional);
}

bool IsPlumbing(const Instruction& instruction) {
  return instruction.Is(Opcode::kGetTupleElement) || instruction.Is(Opcode::kTuple) ||
         instruction.Is(Opcode::kReshape) || instruction.Is(Opcode::kParameter) ||
         instruction.Is(Opcode::kConstant);
}

// Nested computations count, since each copy of the body gets its own.
int64_t CountSteps(const Computation& computation) {
  int64_t steps = 0;
  for (const Instruction* instruction : computation.instructions()) {
    if (!IsPlumbing(*instruction)) ++steps;
    if (!IsControlFlow(*instruction)) continue;
    for (const Computation* callee : instruction->callees()) steps += CountSteps(*callee);
  }
  return steps;
}

bool IsIndexedByCounters(const Instruction& access, const Instruction& loop) {
  if (!access.Is(Opcode::kDynamicSlice) && !access.Is(Opcode::kDynamicUpdateSlice)) return false;
  return std::ranges::all_of(StartOperands(access), [&](const Instruction* index) {
    return IntegerInIteration(*index, loop, 0).has_value();
  });
}

bool GainsFromUnrolling(const Instruction& loop) {
  return !loop.HasSideEffect() && loop.while_body()->root()->Is(Opcode::kTuple) &&
         std::ranges::any_of(loop.while_body()->instructions(), [&](const Instruction* inner) {
           return EngineOf(*inner) || (!IsTileLoop(loop) && IsIndexedByCounters(*inner, loop));
         });
}

// A CPU runs such a loop as one task, in which a small slice costs less than launching a step does.
bool RunsFasterRolled(const Instruction& loop, const Target& target) {
  if (target.kind != Target::Kind::kCpu || TripCount(loop) <= kFewIterations) return false;
  return std::ranges::none_of(loop.while_body()->instructions(), [&](const Instruction* inner) {
    if (!IsIndexedByCounters(*inner, loop)) return EngineOf(*inner).has_value();
    const int64_t bytes = Product(BoxSizes(*inner)) * ByteWidth(inner->shape().type());
    return EngineOf(*inner) || bytes > kSmallSliceBytes;
  });
}

void GiveOwnCallees(Instruction& caller) {
  if (!IsControlFlow(caller)) return;
  std::vector<Computation*> callees = caller.callees();
  for (Computation*& callee : callees) {
    callee = caller.module().AddClone(*callee);
    for (Instruction* inner : callee->instructions()) GiveOwnCallees(*inner);
  }
  caller.SetCallees(std::move(callees));
}

class Unroller {
 public:
  explicit Unroller(Instruction& loop)
      : loop_(loop), parent_(*loop.parent()), body_(loop.while_body()->PostOrder()) {}

  // Appends the new instructions to the loop's computation, in order, and returns the last.
  const Instruction* Run(int64_t trip_count) {
    Builder builder(&loop_);
    Instructions state;
    for (int64_t slot = 0; slot < loop_.shape().elements().size(); ++slot) {
      state.push_back(builder.Part(loop_.operand(0), {slot}));
    }
    for (int64_t iteration = 0; iteration < trip_count; ++iteration) state = AddIteration(state);
    for (Instruction* user : Instructions(loop_.users())) {
      if (user->Is(Opcode::kGetTupleElement)) parent_.Replace(user, state[user->tuple_index()]);
    }
    Instruction* result = builder.Tuple(state);
    parent_.Replace(&loop_, result);
    return result;
  }

 private:
  Instructions AddIteration(const Instructions& state) {
    absl::flat_hash_map<const Instruction*, Instruction*> clones;
    Instructions operands;
    for (const Instruction* original : body_) {
      if (original->Is(Opcode::kParameter)) {
        clones[original] = Builder(&loop_).Tuple(state);
        continue;
      }
      operands.clear();
      for (const Instruction* operand : original->operands())
        operands.push_back(clones.at(operand));
      Instruction* clone = clones[original] = AddFolded(*original, operands);
      // What folded to an older value may already precede its would-be predecessors.
      if (!clone->users().empty() || !clone->control_successors().empty()) continue;
      for (const Instruction* before : original->control_predecessors()) {
        clone->AddControlPredecessor(clones.at(before));
      }
    }
    return clones.at(loop_.while_body()->root())->operands();
  }

  Instruction* AddFolded(const Instruction& original, const Instructions& operands) {
    if (original.Is(Opcode::kGetTupleElement) && operands[0]->Is(Opcode::kTuple)) {
      return operands[0]->operand(original.tuple_index());
    }
    if (original.Is(Opcode::kConstant)) {
      Instruction*& shared = constants_[&original];
      return shared = shared != nullptr ? shared : parent_.AddClone(original, {});
    }
    Instruction* clone = parent_.AddClone(original, operands);
    GiveOwnCallees(*clone);
    Instruction* folded = Fold(*clone);
    if (folded != clone) parent_.Remove(clone);
    return folded;
  }

  static Instruction* Fold(Instruction& instruction) {
    Builder builder(&instruction);
    const std::optional<int64_t> value = ConstantInteger(instruction);
    if (value && !instruction.shape().on_host()) {
      return builder.Integer(*value, instruction.shape().type());
    }
    if (!instruction.Is(Opcode::kDynamicSlice)) return &instruction;
    const std::optional<Dims> starts = StaticStarts(instruction);
    if (!starts) return &instruction;
    Dims limits = *starts;
    for (size_t dim = 0; dim < limits.size(); ++dim) limits[dim] += instruction.shape().dim(dim);
    Instruction* slice = builder.Slice(instruction.operand(0), *starts, limits);
    slice->mutable_shape() = instruction.shape();
    return slice;
  }

  Instruction& loop_;
  Computation& parent_;
  Instructions body_;
  absl::flat_hash_map<const Instruction*, Instruction*> constants_;
};

bool UnrollLoopsIn(Computation& computation, const CompileOptions& options) {
  computation.Compact();
  const Instructions originals = computation.instructions();
  int64_t room = options.unroll_limit - CountSteps(computation);
  // For each loop, the id of the last instruction that replaces it.
  absl::flat_hash_map<const Instruction*, int64_t> last_ids;
  for (Instruction* loop : originals) {
    if (!loop->Is(Opcode::kWhile) || !GainsFromUnrolling(*loop)) continue;
    if (RunsFasterRolled(*loop, options.target)) continue;
    const std::optional<int64_t> trip_count = TripCount(*loop);
    const int64_t steps = CountSteps(*loop->while_body());
    if (!trip_count || *trip_count > room / steps) continue;
    room -= *trip_count * steps;
    last_ids[loop] = Unroller(*loop).Run(*trip_count)->id();
  }
  if (last_ids.empty()) return false;

  // The iterations take their loop's place, in order.
  const Instructions all = computation.instructions();
  auto added = all.begin() + std::ranges::count(originals, false, &Instruction::removed);
  Instructions order;
  for (Instruction* original : originals) {
    if (!original->removed()) order.push_back(original);
    const auto last = last_ids.find(original);
    while (last != last_ids.end() && added != all.end() && (*added)->id() <= last->second) {
      order.push_back(*added++);
    }
  }
  computation.SetOrder(order);
  for (Instruction* instruction : order) computation.RemoveIfDead(instruction);
  return true;
}

}  // namespace

bool HasLoopsToUnroll(const Module& module) {
  return std::ranges::any_of(module.ControlFlowComputations(), [](const Computation* computation) {
    return std::ranges::any_of(computation->Callers(), [](const Instruction* loop) {
      return loop->Is(Opcode::kWhile) && GainsFromUnrolling(*loop) && TripCount(*loop);
    });
  });
}

absl::StatusOr<bool> UnrollLoops(Module& module, const CompileOptions& options) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    changed |= UnrollLoopsIn(*computation, options);
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace ferry
