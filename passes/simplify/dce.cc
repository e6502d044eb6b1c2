#include "ferry/passes/simplify/dce.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/flat_state.h"

namespace ferry {
namespace {

// Tuples whose slots correspond, so that a slot lives or dies in all of them: a loop's state, a
// conditional's results, or the operands of one branch.
struct Channel {
  Instructions writers;  // Tuple instructions.
  Instructions readers;  // Parameters and control flow, read through get-tuple-element.
  std::vector<bool> live;
};

std::vector<Channel> ChannelsOf(Instruction& control) {
  if (control.Is(Opcode::kWhile)) {
    const Computation* body = control.while_body();
    return {{{control.operand(0), body->root()},
             {&control, body->parameter(0), control.while_condition()->parameter(0)}}};
  }
  std::vector<Channel> channels = {{.readers = {&control}}};
  for (int64_t i = 0; i < control.callees().size(); ++i) {
    channels[0].writers.push_back(control.callee(i)->root());
    channels.push_back({{control.operand(i + 1)}, {control.callee(i)->parameter(0)}});
  }
  return channels;
}

template <typename T>
std::vector<T> LiveOnly(const std::vector<T>& slots, const std::vector<bool>& live) {
  std::vector<T> kept;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (live[i]) kept.push_back(slots[i]);
  }
  return kept;
}

// Reads of dead slots are dead themselves, so their indices no longer matter.
bool RemoveDeadSlots(const Channel& channel) {
  Dims new_index;
  int64_t count = 0;
  for (const bool live : channel.live) new_index.push_back(live ? count++ : 0);
  if (count == channel.live.size()) return false;
  for (Instruction* writer : channel.writers) {
    writer->SetOperands(LiveOnly(writer->operands(), channel.live));
    writer->mutable_shape() = Shape::Tuple(LiveOnly(writer->shape().elements(), channel.live));
  }
  for (Instruction* reader : channel.readers) {
    reader->mutable_shape() = Shape::Tuple(LiveOnly(reader->shape().elements(), channel.live));
    for (Instruction* read : reader->users()) {
      read->attrs<TupleIndexAttrs>().index = new_index[read->tuple_index()];
    }
  }
  return true;
}

// Marks from the roots and side effects of the whole module at once, so that a value which only
// feeds itself through nested loops is dead.
class SlotLiveness {
 public:
  explicit SlotLiveness(const Module& module) {
    for (Instruction* control : FlatControlFlow(module)) {
      for (Channel& channel : ChannelsOf(*control)) AddChannel(std::move(channel));
    }
    for (const Instruction* instruction : module.PostOrder()) {
      if (instruction->is_root() || instruction->HasSideEffect()) Mark(instruction);
    }
    while (!pending_.empty()) {
      const Instruction* next = pending_.back();
      pending_.pop_back();
      MarkInputs(*next);
    }
  }

  const std::vector<Channel>& channels() const { return channels_; }

 private:
  void AddChannel(Channel channel) {
    channel.live.resize(channel.readers[0]->shape().elements().size());
    writers_.insert(channel.writers.begin(), channel.writers.end());
    for (const Instruction* reader : channel.readers) channel_of_reader_[reader] = channels_.size();
    channels_.push_back(std::move(channel));
  }

  void Mark(const Instruction* instruction) {
    if (live_.insert(instruction).second) pending_.push_back(instruction);
  }

  void MarkInputs(const Instruction& instruction) {
    if (writers_.contains(&instruction)) return;
    for (const Instruction* operand : instruction.operands()) Mark(operand);
    if (!instruction.Is(Opcode::kGetTupleElement)) return;
    const auto found = channel_of_reader_.find(instruction.operand(0));
    if (found == channel_of_reader_.end()) return;
    Channel& channel = channels_[found->second];
    const int64_t slot = instruction.tuple_index();
    channel.live[slot] = true;
    for (const Instruction* writer : channel.writers) Mark(writer->operand(slot));
  }

  std::vector<Channel> channels_;
  absl::flat_hash_set<const Instruction*> writers_;
  absl::flat_hash_map<const Instruction*, size_t> channel_of_reader_;
  absl::flat_hash_set<const Instruction*> live_;
  std::vector<const Instruction*> pending_;
};

}  // namespace

absl::StatusOr<bool> EliminateDeadCode(Module& module) {
  bool changed = module.RemoveUnreachableComputations();
  const SlotLiveness liveness(module);
  for (const Channel& channel : liveness.channels()) changed |= RemoveDeadSlots(channel);
  Instructions order = module.PostOrder();
  std::ranges::reverse(order);
  for (Instruction* instruction : order) {
    if (!instruction->users().empty() || instruction->is_root() ||
        instruction->Is(Opcode::kParameter) || instruction->HasSideEffect()) {
      continue;
    }
    instruction->parent()->Remove(instruction);
    changed = true;
  }
  return module.RemoveUnreachableComputations() || changed;
}

}  // namespace ferry
