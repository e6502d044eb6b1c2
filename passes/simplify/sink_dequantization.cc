#include "ferry/passes/simplify/sink_dequantization.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/dequantization.h"
#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/scan_pairs.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/rewriting/loop_building.h"
#include "ferry/passes/rewriting/replay.h"
#include "ferry/passes/rewriting/tile.h"
#include "ferry/passes/simplify/tidy.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

bool SinkIntoSlot(Instruction* loop, int64_t slot, const CompileOptions& options) {
  if (!IsInvariantSlot(*loop, slot)) return false;
  const auto widening = Dequantization::Of(loop->operand(0)->operand(slot), options);
  if (!widening) return false;
  const Instructions users = UsersInBody(*loop, slot);
  Instruction* next_state = loop->while_body()->root();
  if (users.empty() || std::ranges::count(users, next_state) > 0) return false;

  LoopEditor editor(loop);
  absl::flat_hash_map<const Instruction*, Instruction*> inside;
  for (Instruction* source : widening->sources) inside[source] = editor.Import(source);
  for (const Instruction* member : widening->members) {
    Instructions operands;
    for (const Instruction* operand : member->operands()) operands.push_back(inside.at(operand));
    inside[member] = loop->while_body()->AddClone(*member, operands);
  }
  for (Instruction* user : users) {
    user->ReplaceOperand(next_state->operand(slot), inside.at(widening->value()));
  }
  return true;
}

bool SinkPastSlices(const Computation& computation, const CompileOptions& options) {
  bool changed = false;
  absl::flat_hash_set<const Instruction*> widened;
  const Instructions order = computation.PostOrder();
  for (Instruction* value : std::views::reverse(order)) {
    const auto is_slice = [&](const Instruction* user) {
      return SlicedAxis(*user) && CanSink(*value, *user);
    };
    if (value->removed() || std::ranges::none_of(value->users(), is_slice)) continue;
    if (!widened.contains(value)) {
      const auto widening = Dequantization::Of(value, options);
      if (!widening) continue;
      widened.insert(widening->members.begin(), widening->members.end());
    }
    Sink(value);
    changed = true;
  }
  return changed;
}

// Whether the backward scan can take it from the same array as the forward scan does.
bool IsInputOfScan(Instruction* value, const Instruction& loop) {
  value = SkipReshapes(value);
  if (value->Is(Opcode::kDynamicSlice) || value->Is(Opcode::kCopy)) {
    return IsInputOfScan(value->operand(0), loop);
  }
  const std::optional<int64_t> slot = StateSlot(*value);
  return slot ? IsInvariantSlot(loop, *slot) : value->Is(Opcode::kConstant);
}

// Autodiff stacks each layer's widened weights, for the gradient of the layer's input.
bool WidenAgainInBackwardScan(const ScanPair& pair, const CompileOptions& options) {
  Instructions saved;
  bool has_widened = false;
  for (const ResidualStack& stack : pair.stacks) {
    const auto widening = Dequantization::Of(StackedValue(stack), options);
    if (!widening) {
      saved.push_back(StackedValue(stack));
      continue;
    }
    has_widened = true;
    for (Instruction* source : widening->sources) {
      if (!IsInputOfScan(source, *pair.forward)) saved.push_back(SkipReshapes(source));
    }
  }
  const std::optional<ResidualCut> cut = has_widened ? CutAt(pair, saved) : std::nullopt;
  if (cut) ReplayCut(pair, *cut);
  return cut.has_value();
}

}  // namespace

bool SinkDequantizationIntoLoops(Computation& computation, const CompileOptions& options) {
  bool changed = false;
  for (Instruction* loop : computation.Callers()) {
    if (!loop->Is(Opcode::kWhile) || LoopStartedBy(*loop->operand(0)) == nullptr) continue;
    for (int64_t slot = loop->operand(0)->operand_count(); slot-- > 0;) {
      changed |= SinkIntoSlot(loop, slot, options);
    }
  }
  return changed;
}

absl::StatusOr<bool> SinkDequantization(Module& module, const CompileOptions& options) {
  bool changed = false;
  const std::vector<Computation*> computations = module.ControlFlowComputations();
  for (Computation* computation : std::views::reverse(computations)) {
    changed |= SinkPastSlices(*computation, options);
    changed |= SinkDequantizationIntoLoops(*computation, options);
  }
  if (changed) FERRY_RETURN_IF_ERROR(Tidy(module));
  bool replays = false;
  for (const ScanPair& pair : FindScanPairs(module)) {
    replays |= WidenAgainInBackwardScan(pair, options);
  }
  if (replays) FERRY_RETURN_IF_ERROR(Tidy(module));
  return changed || replays;
}

}  // namespace ferry
