#include "ferry/passes/apply/apply_plan.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/apply/checkpoint.h"
#include "ferry/passes/apply/narrow_stack.h"
#include "ferry/passes/apply/park.h"
#include "ferry/passes/rewriting/replay.h"
#include "ferry/passes/rewriting/tile.h"
#include "ferry/passes/simplify/dce.h"
#include "ferry/passes/simplify/inline_calls.h"
#include "ferry/passes/simplify/tidy.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

absl::Status Misfit(const Module& module, std::string_view what) {
  return absl::InvalidArgumentError(FormatDiagnostic(
      module.source(), {}, "error", Cat("the plan does not fit the module: ", what)));
}

// In the order of `names`.
absl::StatusOr<Instructions> Resolve(const Module& module, std::string_view computation,
                                     const std::vector<std::string_view>& names) {
  absl::flat_hash_map<std::string_view, Instruction*> found;
  for (const std::string_view name : names) found[name] = nullptr;
  for (const Computation* candidate : module.ControlFlowComputations()) {
    if (candidate->name() != computation) continue;
    for (Instruction* instruction : candidate->instructions()) {
      if (const auto at = found.find(instruction->name()); at != found.end()) {
        at->second = instruction;
      }
    }
  }
  Instructions resolved;
  for (const std::string_view name : names) {
    resolved.push_back(found.at(name));
    if (resolved.back() == nullptr) {
      return Misfit(module, Cat("'", computation, "' has no instruction '", name, "'"));
    }
  }
  return resolved;
}

bool IsNamed(const Instruction& instruction, const Plan::Name& name) {
  return instruction.name() == name.instruction && instruction.parent()->name() == name.computation;
}

// Whether an input of the region, other than those stacks, is computed from a member or their loop,
// or that loop from an output.
bool WaitsForItself(const TileRegion& region, const LayerStacks* stacks) {
  std::vector<const Instruction*> inputs;
  for (const TileRegion::Member& member : region.members()) {
    if (stacks != nullptr && member.is_output && Precedes(*member.instruction, *stacks->loop)) {
      return true;
    }
    for (int64_t i = 0; i < member.instruction->operand_count(); ++i) {
      const Instruction* operand = member.instruction->operand(i);
      const bool is_layer =
          stacks != nullptr && member.split.operand_axes[i] == 0 && !member.split.window &&
          std::ranges::count(stacks->stacks, operand, &LayerStacks::Stack::result) > 0;
      if (region.Find(operand) == nullptr && !is_layer) inputs.push_back(operand);
    }
  }
  return ReachesBack(std::move(inputs), [&](const Instruction* it) {
    return region.Find(it) != nullptr || (stacks != nullptr && it == stacks->loop);
  });
}

absl::StatusOr<TileRegion> ResolveRegion(const Module& module, std::string_view computation,
                                         const std::vector<Plan::Member>& named,
                                         const LayerStacks* stacks) {
  std::vector<std::string_view> names;
  names.reserve(named.size());
  for (const Plan::Member& member : named) names.push_back(member.instruction);
  FERRY_ASSIGN_OR_RETURN(const Instructions instructions, Resolve(module, computation, names));
  std::vector<TileRegion::Member> members;
  members.reserve(named.size());
  for (size_t i = 0; i < named.size(); ++i) {
    members.push_back({instructions[i], named[i].split, named[i].is_output});
  }
  std::optional<TileRegion> region = TileRegion::Of(std::move(members));
  if (!region || WaitsForItself(*region, stacks)) {
    return Misfit(module, Cat("a region of '", computation, "' cannot run in tiles"));
  }
  return *std::move(region);
}

absl::StatusOr<ScanPair> ResolvePair(const Module& module, const Plan::Name& stack) {
  for (ScanPair& pair : FindScanPairs(module)) {
    if (IsNamed(*pair.stacks[0].update, stack)) return std::move(pair);
  }
  return Misfit(module, Cat("'", stack.instruction, "' is not the first stack of a scan"));
}

template <typename Decision>
absl::Status ApplyEach(Module& module, const std::vector<Decision>& decisions) {
  for (const Decision& decision : decisions) FERRY_RETURN_IF_ERROR(Apply(module, decision));
  return decisions.empty() ? absl::OkStatus() : Tidy(module);
}

}  // namespace

absl::Status Apply(Module& module, const Plan::Absorption& absorption) {
  const Plan::Name& name = absorption.value;
  FERRY_ASSIGN_OR_RETURN(const Instructions found,
                         Resolve(module, name.computation, {name.instruction}));
  Instruction* value = found[0];
  if (!value->Is(Opcode::kGetTupleElement) && absorption.members.empty()) {
    Sink(value);
    return absl::OkStatus();
  }
  const bool is_result = value->Is(Opcode::kGetTupleElement) &&
                         value->operand(0)->Is(Opcode::kWhile) &&
                         LoopStartedBy(*value->operand(0)->operand(0)) != nullptr;
  for (const LayerStacks& stacks :
       is_result ? FindLayerStacks(*value->operand(0)) : std::vector<LayerStacks>()) {
    const auto stack = std::ranges::find(stacks.stacks, value, &LayerStacks::Stack::result);
    if (stack == stacks.stacks.end()) continue;
    if (absorption.members.empty()) {
      if (NarrowSource(*stack) == nullptr) break;
      NarrowStack(stacks, *stack);
      return absl::OkStatus();
    }
    FERRY_ASSIGN_OR_RETURN(const TileRegion region,
                           ResolveRegion(module, name.computation, absorption.members, &stacks));
    if (region.units() != value->shape().dim(0)) break;
    Absorb(region, stacks);
    return absl::OkStatus();
  }
  return Misfit(module, Cat("'", name.instruction, "' is not a stack that can be streamed so"));
}

absl::Status Apply(Module& module, const Plan::Checkpoint& checkpoint) {
  FERRY_ASSIGN_OR_RETURN(const ScanPair pair, ResolvePair(module, checkpoint.stack));
  if (checkpoint.segment < 1 || checkpoint.segment > pair.layer_count || !CheckpointedSlots(pair)) {
    return Misfit(module, Cat("the scan of '", checkpoint.stack.instruction,
                              "' cannot run in segments of ", checkpoint.segment));
  }
  Checkpoint(pair, checkpoint.segment);
  FERRY_RETURN_IF_ERROR(UnshareCallees(module).status());
  return Tidy(module);
}

absl::Status Apply(Module& module, const Plan::Replay& replay) {
  FERRY_ASSIGN_OR_RETURN(const ScanPair pair, ResolvePair(module, replay.stack));
  FERRY_ASSIGN_OR_RETURN(
      const Instructions saved,
      Resolve(module, replay.stack.computation, {replay.saved.begin(), replay.saved.end()}));
  const std::optional<ResidualCut> cut = CutAt(pair, saved);
  if (!cut) {
    return Misfit(module, Cat("the scan of '", replay.stack.instruction,
                              "' cannot be replayed from what it saves"));
  }
  ReplayCut(pair, *cut);
  return EliminateDeadCode(module).status();
}

absl::Status Apply(Module& module, const Plan::Tiling& tiling) {
  FERRY_ASSIGN_OR_RETURN(const TileRegion region,
                         ResolveRegion(module, tiling.computation, tiling.members, nullptr));
  if (tiling.tile_units < 1 || tiling.tile_units > region.most_units_in_tile()) {
    return Misfit(module, Cat("a region of '", tiling.computation, "' has no tiles of ",
                              tiling.tile_units, " units"));
  }
  Tile(region, tiling.tile_units);
  return absl::OkStatus();
}

absl::Status Apply(Module& module, absl::Span<const Plan::Home> homes) {
  if (homes.empty()) return absl::OkStatus();
  const std::vector<Lineage> lineages = FindLineages(module);
  std::vector<const Lineage*> parked;
  for (const Plan::Home& home : homes) {
    const bool exists = home.lineage >= 0 && home.lineage < lineages.size();
    const Lineage* lineage = exists ? &lineages[home.lineage] : nullptr;
    if (!exists || lineage->arguments != home.arguments || lineage->results != home.results ||
        std::ranges::count(parked, lineage) > 0) {
      return Misfit(module, Cat("lineage ", home.lineage, " is not the one to move to the host"));
    }
    parked.push_back(lineage);
  }
  Park(module, parked);
  return absl::OkStatus();
}

absl::StatusOr<bool> ApplyPlan(Module& module, const CompileOptions& options) {
  if (options.plan == nullptr || !options.plan->rewrites()) return false;
  const Plan& plan = *options.plan;
  // New names follow from those that were ever taken, so start from a clone, as the planner did.
  module = std::move(*module.Clone());
  FERRY_RETURN_IF_ERROR(ApplyEach(module, plan.absorptions));
  FERRY_RETURN_IF_ERROR(ApplyEach(module, plan.checkpoints));
  FERRY_RETURN_IF_ERROR(ApplyEach(module, plan.replays));
  FERRY_RETURN_IF_ERROR(ApplyEach(module, plan.tilings));
  FERRY_RETURN_IF_ERROR(Apply(module, plan.homes));
  return true;
}

}  // namespace ferry
