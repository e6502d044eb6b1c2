#include "ferry/passes/schedule/keep_on_device.h"

#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/passes/schedule/flat_arrays.h"

namespace ferry {
namespace {

bool IsPlanned(const Instruction& transfer, Direction direction) {
  return TransferDirection(transfer) == direction && DecisionOf(transfer) == Decision::kOffload;
}

bool KeepIn(Computation& computation) {
  absl::flat_hash_map<std::tuple<const Instruction*, int64_t, int64_t>, Instruction*> first_loads;
  bool changed = false;
  for (Instruction* load : computation.PostOrder()) {
    if (load->removed() || !IsPlanned(*load, Direction::kHostToDevice)) continue;
    const std::optional<ElementRange> range = load->Is(Opcode::kCopy)
                                                  ? ElementRange{0, load->shape().element_count()}
                                                  : ContiguousRange(*load);
    if (!range) continue;
    Instruction* viewed = load->operand(0);
    Instruction* source = SkipReshapes(viewed);
    Builder builder(load);
    Instruction* kept = nullptr;
    if (source->Is(Opcode::kCopy) && IsPlanned(*source, Direction::kDeviceToHost)) {
      kept = FlatSlice(builder, source->operand(0), *range);
    } else if (viewed->shape().rank() > 1 && !load->Is(Opcode::kCopy)) {
      // The pieces of a streamed update are vectors. They come late, and stay apart.
      kept = first_loads.try_emplace({source, range->begin, range->end}, load).first->second;
    }
    if (kept == nullptr || kept == load) continue;
    computation.Replace(load, builder.Reshape(kept, load->shape().dims()));
    computation.RemoveIfDead(viewed);
    changed = true;
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> KeepOnDevice(Module& module, const CompileOptions& options) {
  if (options.plan == nullptr || !options.plan->budget.unrolls) return false;
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) changed |= KeepIn(*computation);
  return changed;
}

}  // namespace ferry
