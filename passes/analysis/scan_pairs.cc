#include "ferry/passes/analysis/scan_pairs.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/progressions.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

// The users of one slot of a flat tuple.
Instructions UsersOfSlot(const Instruction& tuple, int64_t slot) {
  Instructions users;
  for (const Instruction* read : tuple.users()) {
    if (read->tuple_index() != slot) continue;
    users.insert(users.end(), read->users().begin(), read->users().end());
  }
  return users;
}

bool ConditionReads(const Instruction& loop, int64_t slot) {
  return !UsersOfSlot(*loop.while_condition()->parameter(0), slot).empty();
}

// Whether `access` is one whole layer of the array in `slot`.
bool AccessesLayer(const Instruction& access, Opcode opcode, int64_t slot) {
  if (!IsOnDevice(access, opcode) || StateSlot(*access.operand(0)) != slot) return false;
  Dims layer = access.operand(0)->shape().dims();
  if (layer.empty()) return false;
  layer[0] = 1;
  return BoxSizes(access) == layer;
}

// The slot of `tuple` that holds `value`, if just one does.
std::optional<int64_t> SoleSlot(const Instruction& tuple, const Instruction* value) {
  if (std::ranges::count(tuple.operands(), value) != 1) return std::nullopt;
  return std::ranges::find(tuple.operands(), value) - tuple.operands().begin();
}

Instruction* SoleUpdate(const Instruction& loop, int64_t slot) {
  const Computation& body = *loop.while_body();
  Instruction* update = body.root()->operand(slot);
  const bool is_sole = AccessesLayer(*update, Opcode::kDynamicUpdateSlice, slot) &&
                       update->users().size() == 1 && SoleSlot(*body.root(), update) &&
                       UsersOfSlot(*body.parameter(0), slot).size() == 1;
  return is_sole && !ConditionReads(loop, slot) ? update : nullptr;
}

// Empty unless the loop does nothing with the slot but to read layers of it.
Instructions LayerReads(const Instruction& loop, int64_t slot) {
  const Computation& body = *loop.while_body();
  if (!IsInvariantSlot(loop, slot) || ConditionReads(loop, slot) ||
      !UsersOfSlot(loop, slot).empty() || !SoleSlot(*body.root(), body.root()->operand(slot))) {
    return {};
  }
  Instructions reads = UsersOfSlot(*body.parameter(0), slot);
  const bool only_layers =
      std::erase(reads, body.root()) == 1 && std::ranges::all_of(reads, [&](const Instruction* it) {
        return AccessesLayer(*it, Opcode::kDynamicSlice, slot) &&
               StartOperands(*it)[0] == StartOperands(*reads[0])[0];
      });
  return only_layers ? reads : Instructions();
}

// Whether `holds(iteration, index)` is true all through a counted loop.
template <typename Predicate>
bool AlwaysHolds(const Instruction& loop, const Instruction& index, Predicate holds) {
  const std::optional<int64_t> trip_count = TripCount(loop);
  return trip_count && HoldsInEveryIteration(index, loop, *trip_count, holds);
}

bool WalksInStep(const ScanPair& pair) {
  const auto is_written = [&](int64_t iteration, int64_t layer) {
    return layer == (pair.writes_downwards ? pair.layer_count - 1 - iteration : iteration);
  };
  const auto exists = [&](int64_t, int64_t layer) {
    return layer >= 0 && layer < pair.layer_count;
  };
  return TripCount(*pair.forward) == pair.layer_count &&
         AlwaysHolds(*pair.forward, *pair.written_layer, is_written) &&
         AlwaysHolds(*pair.backward, *pair.read_layer, exists);
}

class PairFinder {
 public:
  explicit PairFinder(const Module& module) : loops_(FlatControlFlow(module)) {
    const std::vector<Computation*> steps = module.ControlFlowComputations();
    const absl::flat_hash_set<const Computation*> on_device(steps.begin(), steps.end());
    std::erase_if(loops_, [&](const Instruction* it) {
      return !it->Is(Opcode::kWhile) || IsTileLoop(*it) || !on_device.contains(it->parent());
    });
    is_flat_loop_.insert(loops_.begin(), loops_.end());
  }

  std::vector<ScanPair> Find() const {
    std::vector<ScanPair> all;
    for (Instruction* forward : loops_) {
      std::vector<ScanPair> pairs;
      for (const Instruction* result : forward->users()) AddStack(*forward, *result, pairs);
      for (ScanPair& pair : pairs) {
        std::ranges::sort(pair.stacks, {}, &ResidualStack::forward_slot);
        if (WalksInStep(pair)) all.push_back(std::move(pair));
      }
    }
    return all;
  }

 private:
  void AddStack(Instruction& forward, const Instruction& result,
                std::vector<ScanPair>& pairs) const {
    const Instructions users = UsersOfSlot(forward, result.tuple_index());
    if (users.size() != 1 || !users[0]->Is(Opcode::kTuple) || users[0]->users().empty()) return;
    Instruction* backward = users[0]->users()[0];
    const std::optional<int64_t> slot = SoleSlot(*users[0], &result);
    if (!is_flat_loop_.contains(backward) || !slot) return;
    ResidualStack stack{result.tuple_index(), *slot, SoleUpdate(forward, result.tuple_index()),
                        LayerReads(*backward, *slot)};
    if (stack.update == nullptr || stack.reads.empty()) return;

    ScanPair wanted{.forward = &forward,
                    .backward = backward,
                    .layer_count = result.shape().dim(0),
                    .written_layer = StartOperands(*stack.update)[0],
                    .read_layer = StartOperands(*stack.reads[0])[0]};
    wanted.writes_downwards = IntegerInIteration(*wanted.written_layer, forward, 0) != 0;
    auto pair = std::ranges::find_if(pairs, [&](const ScanPair& it) {
      return it.layer_count == wanted.layer_count && it.written_layer == wanted.written_layer &&
             it.read_layer == wanted.read_layer;
    });
    if (pair == pairs.end()) pair = pairs.insert(pair, std::move(wanted));
    pair->stacks.push_back(std::move(stack));
  }

  Instructions loops_;
  absl::flat_hash_set<const Instruction*> is_flat_loop_;
};

bool CanRunInParts(const Instruction& loop) {
  // An external call need not give the same result twice.
  const auto is_opaque = [](const Instruction* it) {
    return HasControlEdges(*it) || it->shape().is_token() || IsExternalCustomCall(*it);
  };
  return !loop.HasSideEffect() && !HasControlEdges(loop) &&
         std::ranges::none_of(loop.while_body()->instructions(), is_opaque);
}

}  // namespace

std::vector<ScanPair> FindScanPairs(const Module& module) { return PairFinder(module).Find(); }

std::optional<Dims> CheckpointedSlots(const ScanPair& pair) {
  const Instruction& forward = *pair.forward;
  const auto is_mirrored = [&](int64_t iteration, int64_t layer) {
    return layer == (pair.writes_downwards ? iteration : pair.layer_count - 1 - iteration);
  };
  if (!CanRunInParts(forward) || !CanRunInParts(*pair.backward) ||
      TripCount(*pair.backward) != pair.layer_count ||
      !AlwaysHolds(*pair.backward, *pair.read_layer, is_mirrored)) {
    return std::nullopt;
  }
  std::set<int64_t> slots;
  Instructions pending;
  absl::flat_hash_set<const Instruction*> seen;
  for (const ResidualStack& stack : pair.stacks) pending.push_back(stack.update->operand(1));
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    const std::optional<int64_t> slot = StateSlot(*next);
    if (!slot) {
      pending.insert(pending.end(), next->operands().begin(), next->operands().end());
    } else if (!IsInvariantSlot(forward, *slot) && !CounterInSlot(forward, *slot)) {
      if (next->shape().on_host()) return std::nullopt;
      slots.insert(*slot);
      pending.push_back(forward.while_body()->root()->operand(*slot));
    }
  }
  return Dims(slots.begin(), slots.end());
}

Instruction* StackedValue(const ResidualStack& stack) {
  return SkipReshapes(stack.update->operand(1));
}

bool CanBeSaved(const Instruction& value) {
  return value.shape().is_array() && !value.shape().on_host() && !value.Is(Opcode::kReshape);
}

bool CanBeReplayed(const Instruction& value, const Instruction& loop) {
  if (const std::optional<int64_t> slot = StateSlot(value)) {
    return IsInvariantSlot(loop, *slot) || CounterInSlot(loop, *slot);
  }
  return IsRepeatable(value) && (!value.shape().on_host() || value.Is(Opcode::kReshape));
}

std::optional<ResidualCut> CutAt(const ScanPair& pair, const Instructions& saved) {
  absl::flat_hash_set<const Instruction*> needed;
  for (const ResidualStack& stack : pair.stacks) needed.insert(StackedValue(stack));
  const absl::flat_hash_set<const Instruction*> is_saved(saved.begin(), saved.end());
  const Instructions order = pair.forward->while_body()->PostOrder();
  ResidualCut cut;
  for (Instruction* value : std::views::reverse(order)) {
    if (!needed.contains(value)) continue;
    const bool saves = is_saved.contains(value);
    if (saves ? !CanBeSaved(*value) : !CanBeReplayed(*value, *pair.forward)) return std::nullopt;
    (saves ? cut.saved : cut.replayed).push_back(value);
    if (saves || StateSlot(*value)) continue;
    needed.insert(value->operands().begin(), value->operands().end());
  }
  std::ranges::reverse(cut.saved);
  std::ranges::reverse(cut.replayed);
  return cut;
}

}  // namespace ferry
