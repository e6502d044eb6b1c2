// Indices and masks that follow from a loop's counter.
#include <algorithm>

#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/scan_pairs.h"
#include "ferry/passes/rewriting/replay.h"
#include "ferry/passes/simplify/updates/rewrites.h"
#include "ferry/passes/simplify/updates/windows.h"

namespace ferry {
namespace {

constexpr size_t kMaxMaskInstructions = 48;

bool IsCheap(const Instruction& x) {
  return IsOnDevice(x) && ((x.Has(kElementwise) && !x.Has(kExpensive)) ||
                           x.Is(Opcode::kBroadcast) || x.Is(Opcode::kReshape));
}

bool IsIndexTable(const Instruction& x, int depth = 0) {
  if (IsExactIota(x) || SplatValue(x)) return true;
  return depth < 4 && IsCheap(x) && x.Has(kElementwise) &&
         std::ranges::all_of(
             x.operands(), [&](const Instruction* it) { return IsIndexTable(*it, depth + 1); });
}

// Extends `cut` to make `value`, if that takes only iotas, constants and integer scalars.
bool AddToCut(Instruction* value, const Instruction& loop, ResidualCut& cut, size_t depth = 0) {
  if (std::ranges::count(cut.saved, value) + std::ranges::count(cut.replayed, value) > 0) {
    return true;
  }
  if (depth + cut.replayed.size() > kMaxMaskInstructions || value->shape().on_host()) return false;
  const bool is_index = IsIntegerScalar(value->shape());
  if (is_index && !IntegerInIteration(*value, loop, 0)) {
    cut.saved.push_back(value);
    return true;
  }
  const bool is_source = (is_index && StateSlot(*value)) || value->Is(Opcode::kIota) ||
                         (value->Is(Opcode::kConstant) && value->shape().rank() == 0);
  const auto is_made = [&](Instruction* it) { return AddToCut(it, loop, cut, depth + 1); };
  if (!is_source && !((is_index || IsCheap(*value)) && value->operand_count() > 0 &&
                      std::ranges::all_of(value->operands(), is_made))) {
    return false;
  }
  cut.replayed.push_back(value);
  return true;
}

bool HasBoxMask(const Instruction& value, int depth = 0) {
  return AsBoxMask(value) ||
         (depth < 4 && IsCheap(value) &&
          std::ranges::any_of(
              value.operands(), [&](auto* it) { return HasBoxMask(*it, depth + 1); }));
}

}  // namespace

void ComputeIndexTables(UpdateScope& scope) {
  if (scope.trip_count() == 0) return;
  for (Instruction* read : scope.computation().PostOrder()) {
    if (!read->Is(Opcode::kDynamicSlice) || read->shape().dims() != Dims{1} ||
        !IsInteger(read->shape().type()) || !IsIndexTable(*read->operand(0))) {
      continue;
    }
    BoxBuilder b(scope, read);
    const std::optional<Box> box = Box::Of(*read);
    if (box && b.IsInRange(*box, 0)) scope.Replace(read, b.Restrict(read->operand(0), *box));
  }
}

void ReplayMasks(UpdateScope& scope) {
  if (scope.trip_count() == 0) return;
  const auto stacks_mask = [&](const Instruction* update) {
    return update->Is(Opcode::kDynamicUpdateSlice) && scope.IsLarge(update->shape()) &&
           HasBoxMask(*update->operand(1));
  };
  if (std::ranges::none_of(scope.computation().root()->operands(), stacks_mask)) return;
  for (ScanPair& pair : FindScanPairs(scope.computation().module())) {
    if (pair.forward != scope.loop()) continue;
    ResidualCut cut;
    std::erase_if(pair.stacks, [&](const ResidualStack& stack) {
      ResidualCut extended = cut;
      if (!stacks_mask(stack.update) || !AddToCut(StackedValue(stack), *pair.forward, extended)) {
        return true;
      }
      cut = std::move(extended);
      return false;
    });
    if (pair.stacks.empty()) continue;
    ReplayCut(pair, cut);
    scope.NoteChange();
  }
}

void FoldIndexTests(UpdateScope& scope) {
  if (scope.trip_count() == 0) return;
  for (Instruction* test : scope.computation().PostOrder()) {
    if (!IsOnDevice(*test, Opcode::kCompare) || test->shape().rank() != 0) continue;
    const std::optional<Progression> values = scope.ValuesOf(*test);
    if (!values || values->first != values->last) continue;
    scope.Replace(test, Builder(test).Integer(values->first, ElementType::kPred));
  }
}

}  // namespace ferry
