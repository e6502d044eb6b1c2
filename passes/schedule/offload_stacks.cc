#include "ferry/passes/schedule/offload_stacks.h"

#include <algorithm>
#include <string>
#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/analysis/scan_pairs.h"
#include "ferry/passes/cost/memory_usage.h"
#include "ferry/passes/planning/room.h"
#include "ferry/support/range_max_tree.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// The layers of a stack on the host that pipeline-loops should have room for on the device.
constexpr int64_t kLayersInFlight = 3;

void PutSlotOnHost(Instruction& loop, int64_t slot) {
  Computation& body = *loop.while_body();
  for (Instruction* state : {&loop, loop.operand(0), body.root(), body.parameter(0),
                             loop.while_condition()->parameter(0)}) {
    state->mutable_shape().at({slot}).set_space(MemorySpace::kHost);
    for (Instruction* read : state->users()) {
      if (read->Is(Opcode::kGetTupleElement) && read->tuple_index() == slot) {
        read->mutable_shape().set_space(MemorySpace::kHost);
      }
    }
  }
}

void Offload(const ScanPair& pair, const ResidualStack& stack) {
  PutSlotOnHost(*pair.forward, stack.forward_slot);
  PutSlotOnHost(*pair.backward, stack.backward_slot);
  stack.update->mutable_shape().set_space(MemorySpace::kHost);
  MarkDecision(*stack.update, Decision::kOffload);
  for (Instruction* read : stack.reads) MarkDecision(*read, Decision::kOffload);

  // The loop overwrites every layer, so the first contents do not matter.
  Instruction* state = pair.forward->operand(0);
  Instruction* fill = state->operand(stack.forward_slot);
  state->SetOperand(stack.forward_slot,
                    Builder(fill).Op(Opcode::kCustomCall, stack.update->shape(), {},
                                     CustomCallAttrs{std::string(kAllocateBuffer)}));
  state->parent()->RemoveIfDead(fill);
}

int64_t BytesOf(const ResidualStack& stack) { return stack.update->shape().byte_size(); }

// The stacks to offload to save `excess` bytes: large ones first, and last the smallest that does.
std::vector<const ResidualStack*> ChooseStacks(const ScanPair& pair, int64_t excess,
                                               int64_t& host_room) {
  const auto saving = [&](const ResidualStack* stack) {
    const int64_t in_flight = std::min(kLayersInFlight, pair.layer_count - 1);
    return BytesOf(*stack) / pair.layer_count * (pair.layer_count - in_flight);
  };
  std::vector<const ResidualStack*> left;
  for (const ResidualStack& stack : pair.stacks) {
    if (BytesOf(stack) > kPlanningGranule) left.push_back(&stack);
  }
  std::ranges::stable_sort(left, {}, saving);
  std::vector<const ResidualStack*> chosen;
  while (excess > 0 && !left.empty()) {
    const auto next = std::min(std::ranges::lower_bound(left, excess, {}, saving), left.end() - 1);
    if (BytesOf(**next) <= host_room) {
      host_room -= BytesOf(**next);
      excess -= saving(*next);
      chosen.push_back(*next);
    }
    left.erase(next);
  }
  return chosen;
}

}  // namespace

absl::StatusOr<bool> OffloadStacks(Module& module, const CompileOptions& options) {
  if (!options.device_memory_limit) return false;
  const std::vector<ScanPair> pairs = FindScanPairs(module);
  if (pairs.empty()) return false;
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  const MemoryUsage memory(module);
  int64_t host_room = HostRoom(module, options);
  absl::flat_hash_map<const Computation*, RangeMaxTree> profiles;
  bool changed = false;
  for (const ScanPair& pair : pairs) {
    const Computation* parent = pair.forward->parent();
    const MemoryUsage::Frame& frame = memory.of(parent);
    RangeMaxTree& profile = profiles.try_emplace(parent, frame.profile).first->second;
    const int64_t begin = memory.flows().of(parent).StepOf(pair.forward)->position;
    const int64_t end = memory.flows().of(parent).StepOf(pair.backward)->position + 1;
    const int64_t peak = memory.peak_bytes() - frame.peak + profile.Max(begin, end);
    for (const ResidualStack* stack :
         ChooseStacks(pair, peak - *options.device_memory_limit, host_room)) {
      profile.Add(begin, end, -BytesOf(*stack));
      Offload(pair, *stack);
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
