#include "ferry/passes/apply/checkpoint.h"

#include <algorithm>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/rewriting/loop_building.h"

namespace ferry {
namespace {

using Importer = absl::FunctionRef<Instruction*(Instruction*)>;

Shape StackOf(const Shape& layer, int64_t count) {
  return {layer.type(), Joined({count}, layer.dims())};
}

Instruction* ReadLayer(Builder& b, Instruction* stack, Instruction* index) {
  Dims sizes = stack->shape().dims();
  sizes[0] = 1;
  return b.DynamicSlice(stack, StartsAlong(b, stack->shape(), 0, index), sizes);
}

Instruction* WriteLayer(Builder& b, Instruction* stack, Instruction* layer, Instruction* index) {
  Dims sizes = stack->shape().dims();
  sizes[0] = 1;
  return b.DynamicUpdateSlice(stack, b.Reshape(layer, sizes),
                              StartsAlong(b, stack->shape(), 0, index));
}

// A state has a value for each slot of an original loop. Null stands for one that is not needed,
// and so does all that is computed from it.
class Checkpointer {
 public:
  Checkpointer(const ScanPair& pair, int64_t segment)
      : pair_(pair),
        forward_(*pair.forward),
        backward_(*pair.backward),
        segment_(segment),
        segment_count_(pair.layer_count / segment),
        rest_(pair.layer_count % segment),
        saved_slots_(*CheckpointedSlots(pair)) {}

  void Run() && {
    Builder b(&forward_);
    Instructions state = RunSegmentsForward();
    Instructions stacks;
    if (rest_ > 0) {
      state = WithKnownSlots(b, forward_, state, b.Integer(pair_.layer_count - rest_), identity_);
      state = RunForward(b, state, rest_, &stacks);
    }
    ReplaceResults(forward_, state);

    state = CarriedState(backward_);
    if (rest_ > 0) {
      state = WithKnownSlots(b, backward_, state, b.Integer(0), identity_);
      state = RunBackward(b, state, rest_, stacks);
    }
    ReplaceResults(backward_, RunSegmentsBackward(state));
  }

 private:
  bool HoldsStack(const Instruction& loop, int64_t slot) const {
    const auto field =
        &loop == &forward_ ? &ResidualStack::forward_slot : &ResidualStack::backward_slot;
    return std::ranges::count(pair_.stacks, slot, field) > 0;
  }

  static bool IsKnown(const Instruction& loop, int64_t slot) {
    return IsInvariantSlot(loop, slot) || CounterInSlot(loop, slot);
  }

  // The initial state, without stacks and without what follows from the iteration's number.
  Instructions CarriedState(const Instruction& loop) const {
    Instructions state = loop.operand(0)->operands();
    for (int64_t slot = 0; slot < state.size(); ++slot) {
      if (HoldsStack(loop, slot) || IsKnown(loop, slot)) state[slot] = nullptr;
    }
    return state;
  }

  // Counters are worked out afresh, so that the launching thread can follow them.
  Instructions WithKnownSlots(Builder& b, const Instruction& loop, Instructions state,
                              Instruction* iteration, Importer import) const {
    for (int64_t slot = 0; slot < state.size(); ++slot) {
      if (HoldsStack(loop, slot) || !IsKnown(loop, slot)) continue;
      state[slot] = import(loop.operand(0)->operand(slot));
      if (IsInvariantSlot(loop, slot)) continue;
      Instruction* steps = b.Convert(iteration, state[slot]->shape().type());
      state[slot] =
          b.Binary(Opcode::kAdd, state[slot], Affine(b, steps, CounterInSlot(loop, slot)->step, 0));
    }
    return state;
  }

  using Clones = absl::flat_hash_map<const Instruction*, Instruction*>;

  // Has the editor's loop carry `state`, and gives what `step` makes of it after the last
  // iteration.
  static Instructions Carry(LoopEditor& editor, Instructions state,
                            absl::FunctionRef<Instructions(const Instructions&)> step) {
    Dims slots(state.size());
    Instructions current(state.size());
    for (size_t i = 0; i < state.size(); ++i) {
      if (state[i] == nullptr) continue;
      slots[i] = editor.AddSlot(state[i]);
      current[i] = editor.Current(slots[i]);
      // Until its next value is known, an import must not take the slot for an invariant one.
      editor.SetNext(slots[i], editor.inside().Copy(current[i], current[i]->shape().space()));
    }
    const Instructions next = step(current);
    for (size_t i = 0; i < state.size(); ++i) {
      if (state[i] == nullptr) continue;
      editor.SetNext(slots[i], next[i] != nullptr ? next[i] : current[i]);
      state[i] = editor.Final(slots[i]);
    }
    return state;
  }

  // `clones` has the stand-ins for the accesses to stacks, and gets all the others.
  static Instructions CloneBody(const Instruction& loop, const Instructions& state,
                                Computation& into, Clones& clones) {
    const Computation& body = *loop.while_body();
    for (const Instruction* original : body.PostOrder()) {
      if (original->Is(Opcode::kParameter) || original->is_root() || clones.contains(original)) {
        continue;
      }
      if (const std::optional<int64_t> slot = StateSlot(*original)) {
        clones[original] = state[*slot];
        continue;
      }
      Instructions operands;
      for (const Instruction* operand : original->operands())
        operands.push_back(clones.at(operand));
      const bool is_needed = std::ranges::count(operands, nullptr) == 0;
      clones[original] = is_needed ? into.AddClone(*original, operands) : nullptr;
    }
    Instructions next;
    for (const Instruction* value : body.root()->operands()) next.push_back(clones.at(value));
    return next;
  }

  Instructions RunForward(Builder& b, const Instructions& state, int64_t count,
                          Instructions* stacks, bool is_repeated = false) const {
    LoopEditor editor = LoopEditor::Counted(b, count, "forward");
    Clones clones;
    const Instructions final = Carry(editor, state, [&](const Instructions& current) {
      return CloneBody(forward_, current, *editor.loop()->while_body(), clones);
    });
    for (Instruction* clone : editor.loop()->while_body()->instructions()) {
      if (is_repeated && IsRepeatable(*clone)) MarkDecision(*clone, Decision::kRecompute);
    }
    for (size_t i = 0; stacks != nullptr && i < pair_.stacks.size(); ++i) {
      const Instruction& update = *pair_.stacks[i].update;
      Dims dims = update.shape().dims();
      dims[0] = count;
      Builder outside(b.computation(), &update);
      Builder inside(editor.loop()->while_body(), &update);
      const int64_t slot = editor.AddSlot(Uninitialized(outside, update.shape().WithDims(dims)));
      editor.SetNext(slot, WriteLayer(inside, editor.Current(slot), clones.at(update.operand(1)),
                                      editor.Current(0)));
      stacks->push_back(editor.Final(slot));
    }
    return final;
  }

  Instructions RunBackward(Builder& b, const Instructions& state, int64_t count,
                           const Instructions& stacks) const {
    LoopEditor editor = LoopEditor::Counted(b, count, "backward");
    Builder inside = editor.inside();
    Instruction* index = Affine(inside, editor.Current(0), -1, count - 1);
    Clones clones;
    for (size_t i = 0; i < stacks.size(); ++i) {
      Instruction* layer = ReadLayer(inside, editor.Import(stacks[i]), index);
      for (const Instruction* read : pair_.stacks[i].reads) clones[read] = layer;
    }
    return Carry(editor, state, [&](const Instructions& current) {
      return CloneBody(backward_, current, *inside.computation(), clones);
    });
  }

  Instructions RunSegmentsForward() {
    Builder outside(&forward_);
    LoopEditor editor = LoopEditor::Counted(outside, segment_count_, "forward_segments");
    Builder b = editor.inside();
    return Carry(editor, CarriedState(forward_), [&](const Instructions& current) {
      for (const int64_t slot : saved_slots_) {
        Builder named(forward_.parent(), forward_.while_body()->root()->operand(slot));
        const int64_t stack =
            editor.AddSlot(Uninitialized(named, StackOf(current[slot]->shape(), segment_count_)));
        editor.SetNext(stack,
                       WriteLayer(b, editor.Current(stack), current[slot], editor.Current(0)));
        checkpoints_.push_back(editor.Final(stack));
      }
      const Instructions state =
          WithKnownSlots(b, forward_, current, Affine(b, editor.Current(0), segment_, 0),
                         [&](Instruction* outer) { return editor.Import(outer); });
      return RunForward(b, state, segment_, nullptr);
    });
  }

  Instructions RunSegmentsBackward(Instructions initial) const {
    for (int64_t slot = 0; slot < initial.size(); ++slot) {
      if (IsKnown(backward_, slot)) initial[slot] = nullptr;
    }
    Builder outside(&backward_);
    LoopEditor editor = LoopEditor::Counted(outside, segment_count_, "backward_segments");
    Builder b = editor.inside();
    const auto import = [&](Instruction* outer) { return editor.Import(outer); };
    return Carry(editor, initial, [&](const Instructions& current) {
      Instruction* index = Affine(b, editor.Current(0), -1, segment_count_ - 1);
      Instructions state(forward_.shape().elements().size());
      for (size_t i = 0; i < saved_slots_.size(); ++i) {
        state[saved_slots_[i]] = b.Reshape(ReadLayer(b, import(checkpoints_[i]), index),
                                           forward_.shape().element(saved_slots_[i]).dims());
      }
      Instructions stacks;
      RunForward(b, WithKnownSlots(b, forward_, state, Affine(b, index, segment_, 0), import),
                 segment_, &stacks, /*is_repeated=*/true);
      state = WithKnownSlots(b, backward_, current, Affine(b, editor.Current(0), segment_, rest_),
                             import);
      return RunBackward(b, state, segment_, stacks);
    });
  }

  void ReplaceResults(Instruction& loop, Instructions state) const {
    Builder b(&loop);
    state = WithKnownSlots(b, loop, std::move(state), b.Integer(pair_.layer_count), identity_);
    for (Instruction* read : Instructions(loop.users())) {
      if (Instruction* value = state[read->tuple_index()]) loop.parent()->Replace(read, value);
    }
  }

  const ScanPair& pair_;
  Instruction& forward_;
  Instruction& backward_;
  const int64_t segment_;
  const int64_t segment_count_;
  const int64_t rest_;
  const Dims saved_slots_;
  const std::function<Instruction*(Instruction*)> identity_ = std::identity();
  Instructions checkpoints_;  // For each of the saved slots.
};

}  // namespace

void Checkpoint(const ScanPair& pair, int64_t segment) {
  Checkpointer(pair, segment).Run();
  pair.backward->parent()->RemoveIfDead(pair.backward);
  pair.forward->parent()->RemoveIfDead(pair.forward);
}

}  // namespace ferry
