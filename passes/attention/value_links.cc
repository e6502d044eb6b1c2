#include "ferry/passes/attention/value_links.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/rewriting/loop_building.h"
#include "ferry/passes/rewriting/replay.h"

namespace ferry::attention {
namespace {

// The most pairs of instructions that one comparison looks at. Enough for a rotary embedding that
// jax.checkpoint has repeated.
constexpr int kComparisonBudget = 400;

// What has to be stacked and repeated for the backward body to have `values`.
std::optional<ResidualCut> CutFor(const ScanPair& pair, const Instructions& values) {
  const Instructions order = pair.forward->while_body()->PostOrder();
  absl::flat_hash_set<const Instruction*> invariants;
  for (const Instruction* value : order) {
    const std::optional<int64_t> slot = StateSlot(*value);
    const auto is_invariant = [&](const Instruction* it) { return invariants.contains(it); };
    if (slot ? IsInvariantSlot(*pair.forward, *slot)
             : IsRepeatable(*value) && std::ranges::all_of(value->operands(), is_invariant)) {
      invariants.insert(value);
    }
  }
  absl::flat_hash_set<const Instruction*> needed(values.begin(), values.end());
  ResidualCut cut;
  for (Instruction* value : std::views::reverse(order)) {
    if (!needed.contains(value)) continue;
    if (!invariants.contains(value) && !value->Is(Opcode::kReshape)) {
      if (value->shape().on_host()) return std::nullopt;
      cut.saved.push_back(value);
      continue;
    }
    cut.replayed.push_back(value);
    if (!StateSlot(*value)) needed.insert(value->operands().begin(), value->operands().end());
  }
  std::ranges::reverse(cut.saved);
  std::ranges::reverse(cut.replayed);
  return cut;
}

}  // namespace

bool IsWideFloat(const Shape& shape) {
  return IsFloat(shape.type()) && ByteWidth(shape.type()) >= 2;
}

bool OnlyRounds(const Instruction& instruction) {
  if (instruction.Is(Opcode::kReducePrecision)) {
    const auto& [exponent, mantissa] = instruction.attrs<ReducePrecisionAttrs>();
    const TypeInfo& type = InfoOf(instruction.shape().type());
    return exponent >= type.exponent_bits && mantissa >= type.mantissa_bits;
  }
  return instruction.Is(Opcode::kConvert) && IsWideFloat(instruction.shape()) &&
         IsWideFloat(instruction.operand(0)->shape());
}

View SkipRearrangements(View view) {
  for (; IsOnDevice(*view.source); view.source = view.source->operand(0)) {
    const Instruction& value = *view.source;
    if (value.Is(Opcode::kReshape)) continue;
    if (!value.Is(Opcode::kTranspose) && !value.Is(Opcode::kBroadcast)) break;
    const auto dimensions = ByDimension(view.frame, value.shape().dims());
    if (!dimensions) break;
    const Dims numbers =
        value.Is(Opcode::kTranspose) ? InversePermutation(value.dimensions()) : value.dimensions();
    Frame frame = Pick(*dimensions, numbers);
    if (SizeOf(frame) != value.operand(0)->shape().element_count()) break;
    view.frame = std::move(frame);
  }
  return view;
}

ValueLinks::ValueLinks(const Module& module) : pairs_(FindScanPairs(module)) {
  for (Instruction* loop : FlatControlFlow(module)) {
    if (loop->Is(Opcode::kWhile)) loops_[loop->while_body()] = loop;
  }
  // Several pairs for one backward loop would mix values of different iterations.
  absl::flat_hash_map<const Instruction*, int> counts;
  for (const ScanPair& pair : pairs_) ++counts[pair.backward];
  std::erase_if(pairs_, [&](const ScanPair& pair) { return counts[pair.backward] > 1; });
  for (const ScanPair& pair : pairs_) {
    for (const ResidualStack& stack : pair.stacks) {
      reads_[stack.update] = stack.reads;
      for (const Instruction* read : stack.reads) written_[read] = stack.update->operand(1);
    }
  }
  Number(*module.entry());
}

void ValueLinks::Number(const Computation& computation) {
  for (const Instruction* value : computation.PostOrder()) {
    if (!positions_.try_emplace(value, std::ssize(positions_)).second) return;
    if (!value->Is(Opcode::kWhile) && !value->Is(Opcode::kConditional) && !value->Is(Opcode::kCall))
      continue;
    for (const Computation* callee : value->callees()) Number(*callee);
  }
}

Instruction* ValueLinks::OriginOf(const Instruction& value) const {
  if (const auto found = written_.find(&value); found != written_.end()) return found->second;
  if (value.Is(Opcode::kOptBarrier) && value.shape().is_array()) return value.operand(0);
  if (!value.Is(Opcode::kGetTupleElement)) return nullptr;
  const Instruction& tuple = *value.operand(0);
  if (tuple.Is(Opcode::kOptBarrier) && tuple.operand(0)->Is(Opcode::kTuple)) {
    return tuple.operand(0)->operand(value.tuple_index());
  }
  const auto loop = loops_.find(value.parent());
  const bool is_invariant = tuple.Is(Opcode::kParameter) && loop != loops_.end() &&
                            IsInvariantSlot(*loop->second, value.tuple_index());
  return is_invariant ? loop->second->operand(0)->operand(value.tuple_index()) : nullptr;
}

Instructions ValueLinks::HandedOnBy(const Instruction& value, const Instruction& user) const {
  if (const auto found = reads_.find(&user); found != reads_.end()) return found->second;
  if (!user.Is(Opcode::kTuple) || user.is_root() || user.users().size() != 1) return {};
  const Instruction& barrier = *user.users()[0];
  if (!barrier.Is(Opcode::kOptBarrier) || !IsReadFlat(barrier)) return {};
  Instructions reads = barrier.users();
  std::erase_if(reads, [&](const Instruction* read) { return OriginOf(*read) != &value; });
  return reads;
}

View ValueLinks::SourceOf(View view) const {
  for (;;) {
    view = SkipRearrangements(std::move(view));
    Instruction* origin = OriginOf(*view.source);
    if (origin == nullptr) return view;
    view.source = origin;
  }
}

View ValueLinks::UnroundedSourceOf(View view) const {
  for (view = SourceOf(view); OnlyRounds(*view.source);) {
    view = SourceOf({view.source->operand(0), view.frame});
  }
  return view;
}

bool ValueLinks::AreAlike(const View& a, const View& b) const {
  const View first = UnroundedSourceOf(a);
  const View second = UnroundedSourceOf(b);
  int budget = kComparisonBudget;
  return first.frame == second.frame && ComputeAlike(first.source, second.source, budget);
}

// Whether both give the same elements in row-major order, by the same operations on the same
// values.
bool ValueLinks::ComputeAlike(const Instruction* a, const Instruction* b, int& budget) const {
  for (const Instruction** it : {&a, &b}) {
    for (const Instruction* earlier = *it; earlier != nullptr;) {
      *it = earlier;
      const bool keeps_value = earlier->Is(Opcode::kReshape) ||
                               (earlier->Is(Opcode::kReducePrecision) && OnlyRounds(*earlier));
      earlier = keeps_value ? earlier->operand(0) : OriginOf(*earlier);
    }
  }
  if (a == b) return true;
  const bool is_pure = a->Has(kElementwise) || a->Has(kMovesData) || a->Is(Opcode::kDot) ||
                       a->Is(Opcode::kIota) || a->Is(Opcode::kConstant);
  if (--budget < 0 || !is_pure || a->opcode() != b->opcode() || a->shape() != b->shape() ||
      a->attributes() != b->attributes()) {
    return false;
  }
  return std::ranges::equal(a->operands(), b->operands(),
                            [&](const Instruction* x, const Instruction* y) {
                              return x->shape() == y->shape() && ComputeAlike(x, y, budget);
                            });
}

bool ValueLinks::DependsOn(const Instruction& value, const Instruction& earlier) const {
  std::vector<const Instruction*> pending = {&value};
  absl::flat_hash_set<const Instruction*> seen;
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (next == &earlier) return true;
    if (PositionOf(*next) < PositionOf(earlier) || !seen.insert(next).second) continue;
    pending.insert(pending.end(), next->operands().begin(), next->operands().end());
    if (const Instruction* origin = OriginOf(*next)) pending.push_back(origin);
  }
  return false;
}

Instructions ValueLinks::Bring(Instructions values, Computation* computation) const {
  const auto loop = loops_.find(computation);
  const auto pair = std::ranges::find(pairs_, computation,
                                      [](const ScanPair& it) { return it.backward->while_body(); });
  const auto is_stackable = [&](const Instruction* value) {
    return value != nullptr && pair != pairs_.end() &&
           value->parent() == pair->forward->while_body();
  };
  Instructions stackable;
  std::ranges::copy_if(values, std::back_inserter(stackable), is_stackable);
  const std::optional<ResidualCut> cut =
      stackable.empty() ? std::nullopt : CutFor(*pair, stackable);
  const Instructions twins =
      cut ? CarryBack(*pair, *cut, stackable) : Instructions(stackable.size());
  auto twin = twins.begin();
  for (Instruction*& value : values) {
    if (value == nullptr || value->parent() == computation) continue;
    if (is_stackable(value)) {
      value = *twin++;
      continue;
    }
    Instruction* outer = loop == loops_.end() ? nullptr : Bring({value}, loop->second->parent())[0];
    value = outer == nullptr ? nullptr : LoopEditor(loop->second).Import(outer);
  }
  return values;
}

}  // namespace ferry::attention
