#include "ferry/passes/planning/residual_cut.h"

#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/kernels/work.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/cost/cost_model.h"
#include "ferry/support/min_cut.h"

namespace ferry {
namespace {

// Where costs are close, the stacks stay as they are.
constexpr double kNewStackSurcharge = 1.05;
// A value above `largest_bytes` is saved only as a last resort.
constexpr double kOversizeSurcharge = 1000;

// Whether it will be a step of its own, with its operands and its result in memory.
bool StandsAlone(const Instruction& instruction) {
  if (EngineOf(instruction)) return true;
  return !instruction.operands().empty() && !instruction.Has(kElementwise) &&
         !instruction.Has(kMovesData) && !instruction.Is(Opcode::kReduce) &&
         !instruction.Is(Opcode::kGetTupleElement);
}

// Whether its user reads the operand's memory, only at other addresses.
bool IsView(const Instruction& value) {
  return !StandsAlone(value) && (value.Is(Opcode::kReshape) || value.Is(Opcode::kSlice) ||
                                 value.Is(Opcode::kDynamicSlice) || value.Is(Opcode::kTranspose) ||
                                 value.Is(Opcode::kGetTupleElement));
}

// Fusion has not run yet, so this guesses which values it will write to memory.
class CutCosts {
 public:
  CutCosts(const ScanPair& pair, const CompileOptions& options)
      : loop_(*pair.forward), options_(options), hardware_(options.target.hardware) {
    for (const ResidualStack& stack : pair.stacks) stacked_.insert(StackedValue(stack));
    for (Instruction* user : loop_.while_body()->instructions()) {
      if (!StandsAlone(*user)) continue;
      in_memory_.insert(user);
      if (user->shape().is_tuple() && !user->Is(Opcode::kTuple)) {
        in_memory_.insert(user->users().begin(), user->users().end());
      }
      for (Instruction* operand : user->operands()) {
        if (!IsView(*SkipReshapes(operand))) in_memory_.insert(SkipReshapes(operand));
      }
    }
  }

  double ToSave(const Instruction& value) const {
    if (!CanBeSaved(value)) return MinCut::kUncuttable;
    // A matrix product writes its result transposed at no cost.
    const Instruction* source = value.Is(Opcode::kTranspose) ? value.operand(0) : &value;
    const double passes = (in_memory_.contains(source) || StateSlot(value) ? 1 : 2) +
                          static_cast<double>(options_.memory_price.value_or(0));
    const double seconds = passes * OnePass(value);
    return stacked_.contains(&value) ? seconds : seconds * kNewStackSurcharge;
  }

  double ToReplay(const Instruction& value) const {
    if (!CanBeReplayed(value, loop_)) return MinCut::kUncuttable;
    // Index arithmetic has to stay a formula of the counter, for the launching thread to evaluate.
    if (IsView(value) || value.Is(Opcode::kConstant) || IsScalar(value)) return 0;
    if (StandsAlone(value)) return EstimateSeconds(value, options_) + OnePass(value);
    if (value.Is(Opcode::kReduce)) return OnePass(*value.operand(0)) / 2;
    const double each = value.Has(kElementwise) ? WorkPerElement(value) : 1;
    return ArithmeticSeconds(each * value.shape().element_count(), hardware_) +
           (in_memory_.contains(&value) ? 2 * OnePass(value) : 0);
  }

 private:
  static bool IsScalar(const Instruction& value) {
    return value.Has(kElementwise) && value.shape().rank() == 0;
  }

  double OnePass(const Instruction& value) const {
    return value.shape().byte_size() / hardware_.memory_rate;
  }

  const Instruction& loop_;
  const CompileOptions& options_;
  const Hardware& hardware_;
  absl::flat_hash_set<const Instruction*> stacked_;
  absl::flat_hash_set<const Instruction*> in_memory_;
};

}  // namespace

ResidualCut ChooseResidualCut(const ScanPair& pair, const CompileOptions& options) {
  return ChooseResidualCut(pair, options, std::numeric_limits<int64_t>::max());
}

ResidualCut ChooseResidualCut(const ScanPair& pair, const CompileOptions& options,
                              int64_t largest_bytes) {
  // A node on the source's side of the cut is a statement that is true.
  struct Statements {
    int32_t is_needed;
    int32_t is_replayed;
  };
  const CutCosts costs(pair, options);
  const Instructions order = pair.forward->while_body()->PostOrder();
  absl::flat_hash_map<const Instruction*, Statements> statements;
  MinCut graph;
  for (const Instruction* value : order) {
    const Statements own = statements[value] = {graph.AddNode(), graph.AddNode()};
    const double surcharge = value->shape().byte_size() > largest_bytes ? kOversizeSurcharge : 1;
    graph.AddEdge(own.is_needed, own.is_replayed, costs.ToSave(*value) * surcharge);
    graph.AddEdge(own.is_replayed, MinCut::kSink, costs.ToReplay(*value));
    if (StateSlot(*value)) continue;
    for (const Instruction* operand : value->operands()) {
      graph.AddEdge(own.is_replayed, statements.at(operand).is_needed, MinCut::kUncuttable);
    }
  }
  for (const ResidualStack& stack : pair.stacks) {
    graph.AddEdge(MinCut::kSource, statements.at(StackedValue(stack)).is_needed,
                  MinCut::kUncuttable);
  }
  const std::vector<bool> is_true = std::move(graph).Solve();
  ResidualCut cut;
  for (Instruction* value : order) {
    if (!is_true[statements.at(value).is_needed]) continue;
    (is_true[statements.at(value).is_replayed] ? cut.replayed : cut.saved).push_back(value);
  }
  return cut;
}

}  // namespace ferry
