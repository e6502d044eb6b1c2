#include "ferry/passes/rewriting/replay.h"

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/rewriting/loop_building.h"

namespace ferry {
namespace {

Dims WithLayers(int64_t count, Dims dims) {
  dims.insert(dims.begin(), count);
  return dims;
}

class Replayer {
 public:
  explicit Replayer(const ScanPair& pair) : pair_(pair), body_(*pair.backward->while_body()) {}

  void MakeTwins(const ResidualCut& cut) {
    for (const ResidualStack& stack : pair_.stacks) {
      stacks_.try_emplace(StackedValue(stack), &stack);
    }
    for (Instruction* value : cut.saved) twins_[value] = ReadSaved(value);
    for (Instruction* value : cut.replayed) {
      Instruction* twin = Replay(*value);
      twins_[value] = twin;
    }
  }

  Instruction* TwinOf(const Instruction* value) const { return twins_.at(value); }

  void Apply(const ResidualCut& cut) && {
    MakeTwins(cut);
    for (const ResidualStack& stack : pair_.stacks) {
      Instruction* twin = twins_.at(StackedValue(stack));
      for (Instruction* read : stack.reads) {
        read->ReplaceAllUsesWith(Builder(&body_, twin).Reshape(twin, read->shape().dims()));
      }
    }
  }

 private:
  // `outer`, of the loops' own computation, as the backward body sees it.
  Instruction* Import(Instruction* outer) {
    Instruction& loop = *pair_.backward;
    const Instructions& initial = loop.operand(0)->operands();
    for (int64_t slot = 0; slot < initial.size(); ++slot) {
      if (initial[slot] == outer && IsInvariantSlot(loop, slot)) return body_.root()->operand(slot);
    }
    const int64_t slot = AppendInvariantSlot(loop, outer);
    return body_.root()->operand(slot);
  }

  // Makes the forward loop stack `value`, and returns the full stack.
  Instruction* AddStack(Instruction* value) const {
    Instruction& loop = *pair_.forward;
    const Dims& dims = value->shape().dims();
    const Shape shape(value->shape().type(), WithLayers(pair_.layer_count, dims));
    Builder outside(loop.parent(), value);
    const int64_t slot = AppendInvariantSlot(loop, Uninitialized(outside, shape));
    Builder inside(value);
    Instruction* next_state = loop.while_body()->root();
    next_state->SetOperand(
        slot, inside.DynamicUpdateSlice(next_state->operand(slot),
                                        inside.Reshape(value, WithLayers(1, dims)),
                                        StartsAlong(inside, shape, 0, pair_.written_layer)));
    return outside.GetTupleElement(&loop, slot);
  }

  Instruction* ReadSaved(Instruction* value) {
    const auto existing = stacks_.find(value);
    Instruction* stack = existing != stacks_.end() ? existing->second->reads[0]->operand(0)
                                                   : Import(AddStack(value));
    Dims sizes = stack->shape().dims();
    sizes[0] = 1;
    Builder builder(&body_, value);
    const Instructions starts = StartsAlong(builder, stack->shape(), 0, pair_.read_layer);
    return builder.Reshape(builder.DynamicSlice(stack, starts, sizes), value->shape().dims());
  }

  // What the counter was in the forward iteration that wrote the layer now being read.
  Instruction* ReplayCounter(const Instruction& value, const LoopCounter& counter) {
    Builder builder(&body_, &value);
    const ElementType type = value.shape().type();
    Instruction* result = builder.Convert(pair_.read_layer, type);
    if (pair_.writes_downwards) {
      result =
          builder.Binary(Opcode::kSubtract, builder.Integer(pair_.layer_count - 1, type), result);
    }
    if (counter.step != 1) {
      result = builder.Binary(Opcode::kMultiply, result, builder.Integer(counter.step, type));
    }
    if (ConstantInteger(*counter.start) == 0) return result;
    return builder.Binary(Opcode::kAdd, result,
                          Import(pair_.forward->operand(0)->operand(counter.slot)));
  }

  Instruction* Replay(const Instruction& value) {
    if (const std::optional<int64_t> slot = StateSlot(value)) {
      return IsInvariantSlot(*pair_.forward, *slot)
                 ? Import(pair_.forward->operand(0)->operand(*slot))
                 : ReplayCounter(value, *CounterInSlot(*pair_.forward, *slot));
    }
    Instructions operands;
    for (const Instruction* operand : value.operands()) operands.push_back(twins_.at(operand));
    Instruction* clone = body_.AddClone(value, operands);
    if (!operands.empty()) MarkDecision(*clone, Decision::kRecompute);
    return clone;
  }

  const ScanPair& pair_;
  Computation& body_;
  absl::flat_hash_map<const Instruction*, const ResidualStack*> stacks_;  // By stacked value.
  absl::flat_hash_map<const Instruction*, Instruction*> twins_;           // In the backward body.
};

}  // namespace

void ReplayCut(const ScanPair& pair, const ResidualCut& cut) { Replayer(pair).Apply(cut); }

Instructions CarryBack(const ScanPair& pair, const ResidualCut& cut, InstructionSpan values) {
  Replayer replayer(pair);
  replayer.MakeTwins(cut);
  Instructions twins;
  for (const Instruction* value : values) twins.push_back(replayer.TwinOf(value));
  return twins;
}

}  // namespace ferry
