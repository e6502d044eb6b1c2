#include "ferry/passes/schedule/schedule.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/buffers/dataflow.h"
#include "ferry/passes/analysis/engines.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/cost/unfused_estimates.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/passes/schedule/update_order.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// Under a plan that streams, this many last readers of an array share the credit for freeing it.
constexpr int32_t kMostSharers = 4;

class ListScheduler {
 public:
  ListScheduler(const Dataflow& flow, bool streams)
      : flow_(flow),
        streams_(streams),
        most_sharers_(streams ? kMostSharers : 1),
        nodes_(flow.order().size()),
        arrays_(flow.values().size()) {
    DescribeArrays();
    BuildGraph();
  }

  Instructions Run() && {
    for (int32_t id = 0; id < nodes_.size(); ++id) {
      if (nodes_[id].inputs.empty()) unblocked_.push_back(id);
    }
    for (Settle(); !runnable_.empty(); Settle()) {
      const std::array sets = {&stores_, &eager_, &ready_, &runnable_};
      const int32_t next = *(*std::ranges::find(sets, false, &std::set<int32_t>::empty))->begin();
      for (std::set<int32_t>* set : sets) set->erase(next);
      EmitWithInputs(next);
      Release(next);
    }
    for (int32_t id = 0; id < nodes_.size(); ++id) EmitWithInputs(id);
    return std::move(order_);
  }

 private:
  struct Node {
    const FlowStep* step = nullptr;
    bool lazy = true;  // Runs only when a user does.
    bool released = false;
    bool emitted = false;
    std::vector<int32_t> inputs;
    std::vector<int32_t> successors;
    int32_t missing_inputs = 0;
    std::vector<int32_t> wished_inputs;  // Readers that should run first; see update_order.h.
    std::vector<int32_t> wishers;
    int32_t missing_wishes = 0;
    std::vector<int32_t> arrays_read;  // Each once.
  };
  struct Array {
    std::vector<int32_t> readers;
    int32_t readers_left = 0;
    int64_t cost = 0;      // The device memory that defining it takes for more than a moment.
    bool is_kept = false;  // Whether its buffer outlives its last reader.
  };

  void DescribeArrays() {
    std::vector<bool> has_home(arrays_.size());
    std::vector<bool> read_on_device(arrays_.size());
    for (const FlowStep& step : flow_.steps()) {
      for (const StepRead& read : step.reads) {
        Array& array = arrays_[read.bytes.value];
        if (!array.readers.empty() && array.readers.back() == step.position) continue;
        array.readers.push_back(step.position);
        ++array.readers_left;
        nodes_[step.position].arrays_read.push_back(read.bytes.value);
        const std::optional<Engine> engine = EngineOf(*step.instruction);
        if (!engine || engine == Engine::kNetwork) read_on_device[read.bytes.value] = true;
      }
      for (const StepOutput& output : step.outputs) {
        if (!output.target) continue;
        has_home[output.value] = true;
        arrays_[step.operands[*output.target].value].is_kept = true;
        for (const OutputPiece& piece : output.pieces) {
          if (!piece.source || TransferDirection(*step.instruction)) continue;
          const int32_t source = step.operands[*piece.source].value;
          has_home[source] = arrays_[source].is_kept = true;
        }
      }
    }
    for (const ByteView& result : flow_.results()) {
      has_home[result.value] = arrays_[result.value].is_kept = true;
    }
    for (size_t id = 0; id < arrays_.size(); ++id) {
      const ArrayValue& value = flow_.values()[id];
      arrays_[id].is_kept |= value.step < 0 || value.space == MemorySpace::kHost;
      const bool lasts = read_on_device[id] || arrays_[id].is_kept;
      if (value.space == MemorySpace::kDevice && lasts && !has_home[id])
        arrays_[id].cost = value.size;
    }
  }

  // Whether it only casts or unpacks what is there from the start, such as a weight.
  bool Prepares(const FlowStep& step) const {
    if (step.outputs.size() != 1 || EngineOf(*step.instruction) || RunsAlone(*step.operation)) {
      return false;
    }
    const Array& result = arrays_[step.outputs[0].value];
    const auto is_gather = [&](int32_t id) { return flow_.order()[id]->Is(Opcode::kAllGather); };
    if (!streams_ && std::ranges::none_of(result.readers, is_gather)) return false;
    return !result.is_kept && std::ranges::all_of(step.operands, [&](const ByteView& operand) {
      const int32_t definer = flow_.values()[operand.value].step;
      return operand.size <= 4 * result.cost &&
             (definer < 0 || nodes_[flow_.steps()[definer].position].lazy);
    });
  }

  bool IsLazy(const FlowStep& step) const {
    if (step.operation->HasSideEffect()) return false;
    return TransferDirection(*step.instruction) == Direction::kHostToDevice ||
           step.operation->Is(Opcode::kAllGather) || Prepares(step) ||
           std::ranges::all_of(step.operands, [&](const ByteView& operand) {
             return flow_.values()[operand.value].definer->Is(Opcode::kConstant);
           });
  }

  void AddInput(int32_t input, int32_t id) {
    nodes_[id].inputs.push_back(input);
    ++nodes_[id].missing_inputs;
    nodes_[input].successors.push_back(id);
  }

  void BuildGraph() {
    absl::flat_hash_map<const Instruction*, int32_t> ids;
    int32_t last_effect = -1;
    for (int32_t id = 0; id < nodes_.size(); ++id) {
      const Instruction* instruction = flow_.order()[id];
      ids[instruction] = id;
      nodes_[id].step = flow_.StepOf(instruction);
      nodes_[id].lazy = nodes_[id].step == nullptr || IsLazy(*nodes_[id].step);
      for (const Instruction* operand : instruction->operands()) AddInput(ids.at(operand), id);
      for (const Instruction* before : instruction->control_predecessors()) {
        AddInput(ids.at(before), id);
      }
      if (!instruction->HasSideEffect()) continue;
      if (last_effect >= 0) AddInput(last_effect, id);
      last_effect = id;
    }
    for (const auto& [reader, writer] : ReadersBeforeWriters(flow_)) {
      Node& node = nodes_[writer->position];
      if (node.lazy) continue;
      node.wished_inputs.push_back(reader->position);
      ++node.missing_wishes;
      nodes_[reader->position].wishers.push_back(writer->position);
    }
  }

  // The change in device memory if the step ran now, with the lazy steps that it would pull in.
  int64_t Growth(const Node& node) const {
    int64_t growth = 0;
    for (const StepOutput& output : node.step->outputs) growth += arrays_[output.value].cost;
    for (const int32_t id : node.arrays_read) {
      const ArrayValue& value = flow_.values()[id];
      const Array& array = arrays_[id];
      if (value.step >= 0 && !nodes_[flow_.steps()[value.step].position].emitted) {
        growth += array.cost;
      }
      if (array.readers_left <= most_sharers_ && !array.is_kept) {
        growth -= array.cost / array.readers_left;
      }
    }
    return growth;
  }

  void Reconsider(int32_t id) {
    const Node& node = nodes_[id];
    if (node.lazy || node.emitted || node.missing_inputs > 0) return;
    runnable_.insert(id);
    if (node.missing_wishes > 0) return;
    ready_.insert(id);
    if (Growth(node) > 0) return;
    eager_.insert(id);
    const bool is_store = TransferDirection(*node.step->instruction) == Direction::kDeviceToHost;
    if (streams_ && is_store) stores_.insert(id);
  }

  // Lets the node's successors count on it: it has run, or is lazy and could.
  void Release(int32_t id) {
    nodes_[id].released = true;
    for (const int32_t successor : nodes_[id].successors) {
      if (--nodes_[successor].missing_inputs == 0) unblocked_.push_back(successor);
    }
    for (const int32_t wisher : nodes_[id].wishers) {
      if (--nodes_[wisher].missing_wishes == 0) Reconsider(wisher);
    }
  }

  void Settle() {
    while (!unblocked_.empty()) {
      const int32_t id = unblocked_.back();
      unblocked_.pop_back();
      if (nodes_[id].lazy) {
        Release(id);
      } else {
        Reconsider(id);
      }
    }
  }

  void EmitWithInputs(int32_t root) {
    if (nodes_[root].emitted) return;
    std::vector<int32_t> batch;
    const auto add = [&](int32_t id) {
      if (!std::exchange(nodes_[id].emitted, true)) batch.push_back(id);
    };
    add(root);
    for (const int32_t wished : nodes_[root].wished_inputs) {
      if (nodes_[wished].released) add(wished);
    }
    for (size_t next = 0; next < batch.size();)
      std::ranges::for_each(nodes_[batch[next++]].inputs, add);
    std::sort(batch.begin() + 1, batch.end());
    std::ranges::rotate(batch, batch.begin() + 1);
    for (const int32_t id : batch) Emit(id);
  }

  void Emit(int32_t id) {
    order_.push_back(flow_.order()[id]);
    for (const int32_t value : nodes_[id].arrays_read) {
      if (--arrays_[value].readers_left > most_sharers_) continue;
      for (const int32_t reader : arrays_[value].readers) Reconsider(reader);
    }
  }

  const Dataflow& flow_;
  const bool streams_;
  const int32_t most_sharers_;
  std::vector<Node> nodes_;    // By position in the program's order.
  std::vector<Array> arrays_;  // By value.
  std::vector<int32_t> unblocked_;
  std::set<int32_t> runnable_;  // Their inputs are there.
  std::set<int32_t> ready_;     // So are the readers that they should follow.
  std::set<int32_t> eager_;     // And they take no memory.
  std::set<int32_t> stores_;    // And they free what was only made to leave.
  Instructions order_;
};

void RemoveBarriers(Computation& computation) {
  for (Instruction* instruction : computation.PostOrder()) {
    if (instruction->removed()) continue;
    if (instruction->Is(Opcode::kOptBarrier) || instruction->Is(Opcode::kAddDependency)) {
      computation.Replace(instruction, instruction->operand(0));
    } else if (instruction->Is(Opcode::kGetTupleElement) &&
               instruction->operand(0)->Is(Opcode::kTuple)) {
      Instruction* tuple = instruction->operand(0);
      computation.Replace(instruction, tuple->operand(instruction->tuple_index()));
      computation.RemoveIfDead(tuple);
    }
  }
}

}  // namespace

absl::StatusOr<bool> Schedule(Module& module) { return ScheduleForPlan(module, {}); }

absl::StatusOr<bool> ScheduleForPlan(Module& module, const CompileOptions& options) {
  const bool streams = options.plan != nullptr && options.plan->budget.streams;
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  const ModuleDataflow flows(module);
  for (const auto& flow : flows.callees_first()) {
    flow->computation().SetOrder(ListScheduler(*flow, streams).Run());
    RemoveBarriers(flow->computation());
  }
  module.header().is_scheduled = true;
  return true;
}

}  // namespace ferry
