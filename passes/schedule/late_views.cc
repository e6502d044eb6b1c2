#include "ferry/passes/schedule/late_views.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"

namespace ferry {
namespace {

class LateViews {
 public:
  LateViews(const Dataflow& flow, const Aliasing& aliasing)
      : flow_(flow), aliasing_(aliasing), uses_(flow.values().size()) {
    for (const FlowStep& step : flow.steps()) {
      for (const StepRead& read : step.reads) {
        const auto is_target = [&](const StepOutput& it) { return it.target == read.operand; };
        uses_[read.bytes.value].reads.push_back(
            {step.operands[read.operand], step.until,
             std::ranges::any_of(step.outputs, is_target) ? &step : nullptr});
      }
    }
    for (const ByteView& result : flow.results()) {
      uses_[result.value].reads.push_back({result, std::ssize(flow.order())});
    }
    for (Instruction* slice : flow.order()) {
      if (slice->Is(Opcode::kSlice) && flow.StepOf(slice) == nullptr) {
        uses_[flow.LeavesOf(slice)[0].value].slices.push_back(slice);
      }
    }
  }

  // Empty unless copying them frees the target, for at most half of what its own copy would cost.
  Instructions InTheWayOf(const FlowStep& step, int32_t leaf) const {
    const ByteView& target = step.operands[leaf];
    const AliasedBuffer& buffer = aliasing_.buffers[aliasing_.PlaceOf(target).buffer];
    if (!flow_.IsWhole(target) || buffer.space != MemorySpace::kDevice ||
        (!buffer.is_temporary() && !buffer.result)) {
      return {};
    }
    Instructions slices;
    int64_t bytes = 0;
    for (int32_t value = target.value; value >= 0; value = Predecessor(value)) {
      for (const Read& read : uses_[value].reads) {
        if (read.until < step.position || read.updater == &step) continue;
        bool is_slice = false;
        for (Instruction* slice : uses_[value].slices) {
          if (flow_.LeavesOf(slice)[0] != read.view) continue;
          is_slice = true;
          if (std::ranges::count(slices, slice) > 0) continue;
          slices.push_back(slice);
          bytes += read.view.size;
        }
        if (!is_slice || 2 * bytes > target.size) return {};
      }
    }
    return slices;
  }

 private:
  struct Read {
    ByteView view;
    int64_t until = 0;
    const FlowStep* updater = nullptr;  // The reader, if the view is its target.
  };
  struct Uses {
    std::vector<Read> reads;
    Instructions slices;
  };

  // The value whose buffer this one took over, or -1.
  int32_t Predecessor(int32_t id) const {
    const ArrayValue& value = flow_.values()[id];
    if (value.step < 0) return -1;
    const FlowStep& step = flow_.steps()[value.step];
    const std::optional<int32_t> target = step.outputs[value.output].target;
    if (!target || aliasing_.PlaceOf(step.operands[*target]) != aliasing_.PlaceOf({id})) return -1;
    return step.operands[*target].value;
  }

  const Dataflow& flow_;
  const Aliasing& aliasing_;
  std::vector<Uses> uses_;  // By value.
};

}  // namespace

bool CopyLateViews(const Dataflow& flow, const Aliasing& aliasing) {
  if (std::ranges::none_of(aliasing.needed_copies, &NeededCopy::step)) return false;
  const LateViews views(flow, aliasing);
  absl::flat_hash_map<const Instruction*, Instructions> copies_before;
  absl::flat_hash_set<const Instruction*> copied;
  for (const auto& [step, leaf] : aliasing.needed_copies) {
    if (step == nullptr) continue;
    for (Instruction* slice : views.InTheWayOf(*step, leaf)) {
      if (!copied.insert(slice).second) continue;
      Instruction* copy = Builder(slice).Copy(slice, MemorySpace::kDevice);
      slice->ReplaceAllUsesWith(copy);
      copies_before[step->instruction].push_back(copy);
    }
  }
  if (copied.empty()) return false;
  Instructions order;
  for (Instruction* instruction : flow.order()) {
    if (const auto found = copies_before.find(instruction); found != copies_before.end()) {
      order.insert(order.end(), found->second.begin(), found->second.end());
    }
    order.push_back(instruction);
  }
  flow.computation().SetOrder(order);
  return true;
}

}  // namespace ferry
