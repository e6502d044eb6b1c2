#include "ferry/passes/analysis/layer_stacks.h"

#include <algorithm>

#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/progressions.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/analysis/splits.h"

namespace ferry {
namespace {

constexpr std::string_view kTileLoopAttribute = "ferry_tiles";

bool StaysWithin(const Instruction& index, const Instruction& loop, int64_t count) {
  return HoldsInEveryIteration(index, loop, count,
                               [&](int64_t, int64_t value) { return value >= 0 && value < count; });
}

bool MapsOneToOne(const Instruction& value, int64_t axis) {
  return std::ranges::any_of(SplitsOf(value), [&](const Split& split) {
    return split.result_axis == axis &&
           (!value.Is(Opcode::kReshape) ||
            value.operand(0)->shape().dim(split.operand_axes[0]) == value.shape().dim(axis));
  });
}

// `seen` is `value` as the computation of `user` has it.
bool TakesPart(const Instruction& value, const Instruction& seen, const Instruction& user) {
  if (const Instruction* loop = LoopStartedBy(user)) {
    for (int64_t slot = 0; slot < user.operand_count(); ++slot) {
      if (user.operand(slot) != &seen) continue;
      const Instructions users = UsersInBody(*loop, slot);
      const auto takes_part = [&](const Instruction* inner) {
        return TakesPart(value, *loop->while_body()->root()->operand(slot), *inner);
      };
      if (!IsInvariantSlot(*loop, slot) || users.empty() ||
          !std::ranges::all_of(users, takes_part)) {
        return false;
      }
    }
    return true;
  }
  if (!IsOnDevice(user) || user.operand(0) != &seen ||
      std::ranges::count(user.operands(), &seen) > 1) {
    return false;
  }
  if (user.Is(Opcode::kGather)) {
    return value.Has(kElementwise) && user.shape().element_count() < value.shape().element_count();
  }
  const std::optional<int64_t> axis = SlicedAxis(user);
  return axis && MapsOneToOne(value, *axis);
}

}  // namespace

std::vector<LayerStacks> FindLayerStacks(Instruction& loop) {
  std::vector<LayerStacks> groups;
  const std::optional<int64_t> count = TripCount(loop);
  if (!count || *count < 2) return groups;
  for (Instruction* result : loop.users()) {
    const Instruction& update = *loop.while_body()->root()->operand(result->tuple_index());
    if (!IsOnDevice(update, Opcode::kDynamicUpdateSlice) || update.shape().rank() == 0 ||
        update.shape().dim(0) != *count || BoxSizes(update)[0] != 1 ||
        !OverwritesSlot(loop, result->tuple_index())) {
      continue;
    }
    Instruction* index = StartOperands(update)[0];
    auto group = std::ranges::find(groups, index, &LayerStacks::index);
    if (group == groups.end()) {
      if (!StaysWithin(*index, loop, *count)) continue;
      group = groups.insert(group, {&loop, index});
    }
    group->stacks.push_back({result, update.operand(1)});
  }
  return groups;
}

Instructions UsersInBody(const Instruction& loop, int64_t slot) {
  const Instruction* root = loop.while_body()->root();
  Instructions users;
  for (const Instruction* read : loop.while_body()->parameter(0)->users()) {
    if (read->tuple_index() != slot) continue;
    const bool is_handed_on =
        root->operand(slot) == read && std::ranges::count(root->operands(), read) == 1;
    for (Instruction* user : read->users()) {
      if (user != root || !is_handed_on) users.push_back(user);
    }
  }
  return users;
}

Instruction* LoopStartedBy(const Instruction& tuple) {
  if (tuple.is_root() || !IsPackedFlat(tuple)) return nullptr;
  Instruction* loop = tuple.users()[0];
  const bool is_flat = loop->Is(Opcode::kWhile) && IsReadFlat(*loop) &&
                       IsPackedFlat(*loop->while_body()->root()) &&
                       IsReadFlat(*loop->while_body()->parameter(0)) &&
                       IsReadFlat(*loop->while_condition()->parameter(0));
  return is_flat ? loop : nullptr;
}

std::optional<int64_t> SlicedAxis(const Instruction& slice) {
  if (!slice.Is(Opcode::kSlice) && !slice.Is(Opcode::kDynamicSlice)) return std::nullopt;
  std::optional<int64_t> axis;
  for (int64_t dim = 0; dim < slice.shape().rank(); ++dim) {
    if (slice.shape().dim(dim) == slice.operand(0)->shape().dim(dim)) continue;
    if (axis || (slice.Is(Opcode::kSlice) && slice.attrs<SliceAttrs>().strides[dim] != 1)) {
      return std::nullopt;
    }
    axis = dim;
  }
  return axis;
}

bool CanSink(const Instruction& value, const Instruction& user) {
  const bool is_cheap = value.Has(kElementwise) || value.Is(Opcode::kBroadcast) ||
                        value.Is(Opcode::kReshape) || value.Is(Opcode::kTranspose);
  return is_cheap && !SplitsOf(value).empty() && TakesPart(value, value, user);
}

bool IsTileLoop(const Instruction& loop) {
  return loop.FrontendAttribute(kTileLoopAttribute).has_value();
}

void MarkTileLoop(Instruction& loop) { loop.SetFrontendAttribute(kTileLoopAttribute, "true"); }

}  // namespace ferry
