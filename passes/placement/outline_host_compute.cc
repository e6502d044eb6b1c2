#include "ferry/passes/placement/outline_host_compute.h"

#include <algorithm>
#include <ranges>

#include "ferry/ir/builder.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/passes/placement/host_regions.h"
#include "ferry/passes/placement/outline_region.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// Replaces a start, its updates and its done, each the only user of the last, with a marked call.
void MakeSynchronous(Instruction* start) {
  Instruction* call = Builder(start).Op(Opcode::kCall, start->shape().element(1), start->operands(),
                                        NoAttrs{}, start->callees());
  call->set_host_compute(true);
  for (Instruction* earlier : start->control_predecessors()) call->AddControlPredecessor(earlier);

  Instructions steps = {start};
  while (!steps.back()->Is(Opcode::kAsyncDone) && !steps.back()->users().empty()) {
    steps.push_back(steps.back()->users()[0]);
  }
  if (Instruction* done = steps.back(); done->Is(Opcode::kAsyncDone)) {
    for (Instruction* later : done->control_successors()) later->AddControlPredecessor(call);
    done->ReplaceAllUsesWith(call);
  }
  for (Instruction* step : std::views::reverse(steps)) step->parent()->Remove(step);
}

bool IsFreeView(const Instruction& instruction) {
  return IsReshapeLike(instruction) &&
         instruction.shape().on_host() == instruction.operand(0)->shape().on_host();
}

void MakePlainReshape(Instruction* view) {
  view->set_host_compute(false);
  if (view->Is(Opcode::kReshape)) return;
  view->parent()->Replace(view,
                          Builder(view).Op(Opcode::kReshape, view->shape(), view->operands()));
}

// Such a lookup is host compute only because of its indices, and would stage the whole array.
bool IndexesDeviceArrayFromHost(const Instruction& lookup) {
  if (!lookup.Is(Opcode::kDynamicSlice) && !lookup.Is(Opcode::kGather)) return false;
  const Instruction& array = *lookup.operand(0);
  return !array.shape().on_host() && !array.is_host_compute() &&
         lookup.shape().byte_size() < array.shape().byte_size() &&
         std::ranges::any_of(lookup.operands(), [](auto* it) { return it->shape().on_host(); });
}

void LookUpOnDevice(Instruction* lookup) {
  Builder builder(lookup);
  for (int64_t i = 1; i < lookup->operand_count(); ++i) {
    Instruction* index = lookup->operand(i);
    if (index->shape().on_host()) lookup->SetOperand(i, builder.Copy(index, MemorySpace::kDevice));
  }
  lookup->set_host_compute(false);
  if (!lookup->shape().on_host()) return;
  lookup->ReplaceAllUsesWith(builder.Copy(lookup, MemorySpace::kHost));
  lookup->mutable_shape().set_space(MemorySpace::kDevice);
}

// Leaves as host calls only synchronous instructions that are worth running on the CPU.
bool SettleHostCalls(Computation& computation) {
  bool found = false;
  for (Instruction* instruction : computation.PostOrder()) {
    if (instruction->removed()) continue;
    if (RoleOf(*instruction) != Role::kHostCall) {
      instruction->set_host_compute(false);
      continue;
    }
    found = true;
    if (instruction->Is(Opcode::kAsyncStart)) {
      MakeSynchronous(instruction);
    } else if (IsFreeView(*instruction)) {
      MakePlainReshape(instruction);
    } else if (IndexesDeviceArrayFromHost(*instruction)) {
      LookUpOnDevice(instruction);
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<bool> OutlineHostCompute(Module& module) {
  for (const Computation* computation : module.computations()) {
    for (const Instruction* call : computation->instructions()) {
      if (call->IsCustomCall(kHostExecute)) FERRY_RETURN_IF_ERROR(CheckBuiltInCustomCall(*call));
    }
  }
  bool changed = false;
  for (Computation* computation : DeviceComputations(module)) {
    if (!SettleHostCalls(*computation)) continue;
    changed = true;
    const HostRegions all = FindHostRegions(*computation);
    for (const Instructions& region : all.regions)
      FERRY_RETURN_IF_ERROR(OutlineRegion(region, all));
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace ferry
