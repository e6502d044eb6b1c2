#include "ferry/passes/analysis/buffers/dataflow.h"

#include <algorithm>
#include <utility>

#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/buffers/step_accesses.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

using FlowIndex = absl::flat_hash_map<const Computation*, Dataflow*>;

const Shape& ResultShape(const Instruction& instruction) {
  if (instruction.Is(Opcode::kCopyStart)) return instruction.shape().element(0);
  if (instruction.Is(Opcode::kAsyncStart)) return instruction.shape().element(1);
  return instruction.shape();
}

// The parameter leaf that a result of `flow` comes from through one or more updates in place.
std::optional<int32_t> UpdatedParameterLeaf(const Dataflow& flow, ByteView result) {
  int updates = 0;
  for (; flow.IsWhole(result) && flow.values()[result.value].step >= 0; ++updates) {
    const ArrayValue& value = flow.values()[result.value];
    const FlowStep& step = flow.steps()[value.step];
    const StepOutput& output = step.outputs[value.output];
    if (!output.target && !output.preferred) return std::nullopt;
    result = step.operands[output.target ? *output.target : *output.preferred];
  }
  // The parameters' leaves are the first values, in order.
  const bool is_parameter = result.value < flow.parameter_values().size();
  if (updates == 0 || !flow.IsWhole(result) || !is_parameter) return std::nullopt;
  return result.value;
}

}  // namespace

class DataflowBuilder {
 public:
  DataflowBuilder(Computation& computation, const FlowIndex& callees)
      : flow_(std::make_unique<Dataflow>()), callees_(callees) {
    flow_->computation_ = &computation;
    flow_->order_ = computation.PostOrder();
    flow_->nodes_.reserve(flow_->order_.size());
  }

  std::unique_ptr<Dataflow> Build() && {
    for (Instruction* parameter : flow_->computation_->parameters()) {
      for (const Shape& leaf : parameter->shape().Leaves()) {
        const ByteView view = AddValue(parameter, leaf);
        flow_->nodes_[parameter].leaves.push_back(view);
        flow_->parameter_values_.push_back(view.value);
      }
      flow_->nodes_.try_emplace(parameter);
    }
    for (Instruction* instruction : flow_->order_) {
      if (!instruction->Is(Opcode::kParameter)) {
        Dataflow::Node node = Visit(instruction);
        flow_->nodes_[instruction] = std::move(node);
      }
      ++position_;
    }
    flow_->handover_.results.resize(flow_->results().size());
    return std::move(flow_);
  }

  static void Donate(Dataflow& flow, int32_t result, std::optional<int32_t> donor) {
    flow.handover_.results[result].donor = donor;
  }

 private:
  Dataflow::Node Visit(Instruction* instruction) {
    switch (instruction->opcode()) {
      case Opcode::kConstant:
      case Opcode::kAfterAll:
        return {{AddValue(instruction, instruction->shape())}};
      case Opcode::kTuple:
        return {OperandLeaves(*instruction)};
      case Opcode::kGetTupleElement:
        return {ElementLeaves(instruction->operand(0), instruction->tuple_index())};
      case Opcode::kAsyncDone:
      case Opcode::kCopyDone:
        flow_->steps_[flow_->nodes_.at(instruction->operand(0)).step].until = position_;
        [[fallthrough]];
      case Opcode::kReshape:
      case Opcode::kOptBarrier:
      case Opcode::kAddDependency:
        return {flow_->LeavesOf(instruction->operand(0))};
      default:
        if (const std::optional<ByteView> view = AsView(*instruction)) return {{*view}};
        return AddStep(instruction);
    }
  }

  ByteView AddValue(Instruction* definer, const Shape& leaf) {
    flow_->values_.push_back({definer, leaf.byte_size(), leaf.space()});
    return {static_cast<int32_t>(flow_->values_.size() - 1), 0, leaf.byte_size()};
  }

  std::vector<ByteView> OperandLeaves(const Instruction& instruction) const {
    std::vector<ByteView> all;
    for (const Instruction* operand : instruction.operands()) {
      const std::vector<ByteView>& leaves = flow_->LeavesOf(operand);
      all.insert(all.end(), leaves.begin(), leaves.end());
    }
    return all;
  }

  std::vector<ByteView> ElementLeaves(const Instruction* tuple, int64_t index) {
    Dataflow::Node& node = flow_->nodes_.at(tuple);
    if (node.element_starts.empty()) {
      node.element_starts.push_back(0);
      for (const Shape& element : tuple->shape().elements()) {
        node.element_starts.push_back(node.element_starts.back() + element.leaf_count());
      }
    }
    return {node.leaves.begin() + node.element_starts[index],
            node.leaves.begin() + node.element_starts[index + 1]};
  }

  std::optional<ByteView> AsView(const Instruction& slice) const {
    if (!slice.Is(Opcode::kSlice) || TransferDirection(slice)) return std::nullopt;
    const std::optional<ElementRange> range = ContiguousRange(slice);
    if (!range) return std::nullopt;
    const ByteView array = flow_->LeavesOf(slice.operand(0))[0];
    const int64_t offset = range->begin * ByteWidth(slice.shape().type());
    if (offset % kViewAlignment != 0) return std::nullopt;
    return ByteView{array.value, array.offset + offset, slice.shape().byte_size()};
  }

  Dataflow::Node AddStep(Instruction* instruction) {
    FlowStep step{.instruction = instruction,
                  .operation = &WrappedOperation(*instruction),
                  .position = position_,
                  .until = position_,
                  .operands = OperandLeaves(*instruction)};
    for (int32_t i = 0; i < step.operands.size(); ++i) step.reads.push_back({i, step.operands[i]});

    Dataflow::Node node{.step = static_cast<int32_t>(flow_->steps_.size())};
    const std::vector<bool> unchanged = UnchangedLeaves(*instruction);
    for (const Shape& shape : ResultShape(*instruction).Leaves()) {
      const auto leaf = static_cast<int32_t>(node.leaves.size());
      if (!unchanged.empty() && unchanged[leaf]) {
        node.leaves.push_back(step.operands[leaf]);
        continue;
      }
      const ByteView view = AddValue(instruction, shape);
      flow_->values_.back().step = node.step;
      flow_->values_.back().output = static_cast<int32_t>(step.outputs.size());
      step.outputs.push_back({view.value, leaf, {{0, view.size}}});
      node.leaves.push_back(view);
    }
    Describe(step);
    flow_->steps_.push_back(std::move(step));
    return node;
  }

  // The leaves of a loop's state that are in invariant slots. Empty for anything else.
  static std::vector<bool> UnchangedLeaves(const Instruction& loop) {
    std::vector<bool> unchanged;
    if (!loop.Is(Opcode::kWhile)) return unchanged;
    for (int64_t slot = 0; slot < loop.shape().elements().size(); ++slot) {
      unchanged.resize(unchanged.size() + loop.shape().element(slot).leaf_count(),
                       IsInvariantSlot(loop, slot));
    }
    return unchanged;
  }

  void Describe(FlowStep& step) {
    const Instruction& operation = *step.operation;
    if (operation.Is(Opcode::kWhile)) {
      DescribeLoop(step);
    } else if (operation.Is(Opcode::kConditional)) {
      DescribeConditional(step);
    } else {
      DescribeAccesses(step);
    }
  }

  void DescribeLoop(FlowStep& step) {
    Handover& body = callees_.at(step.operation->while_body())->handover_;
    body.ring_size = RingSize(*step.operation);
    for (Handover::Result& result : body.results) result.has_buffer = false;
    for (StepOutput& output : step.outputs) {
      output.target = output.leaf;
      body.results[output.leaf] = {.donor = output.leaf};
    }
    callees_.at(step.operation->while_condition())->handover_.results[0].has_buffer = false;
  }

  // A result that some branch makes by updating an operand in place takes over that operand.
  void DescribeConditional(FlowStep& step) {
    std::vector<Dataflow*> branches;
    std::vector<int32_t> first_leaves = {1};
    for (const Computation* branch : step.operation->callees()) {
      branches.push_back(callees_.at(branch));
      first_leaves.push_back(first_leaves.back() + branches.back()->parameter_values().size());
    }
    absl::flat_hash_map<int32_t, std::vector<int32_t>> operands_by_value;
    for (int32_t i = 1; i < step.operands.size(); ++i) {
      operands_by_value[step.operands[i].value].push_back(i);
    }
    std::vector<bool> donated(step.operands.size());
    for (StepOutput& output : step.outputs) {
      for (size_t b = 0; b < branches.size() && !output.target; ++b) {
        const auto leaf = UpdatedParameterLeaf(*branches[b], branches[b]->results()[output.leaf]);
        if (leaf && !donated[first_leaves[b] + *leaf]) output.target = first_leaves[b] + *leaf;
      }
      if (!output.target) continue;
      const int32_t target = *output.target;
      const std::vector<int32_t>& aliases = operands_by_value.at(step.operands[target].value);
      for (size_t b = 0; b < branches.size(); ++b) {
        const bool has_target = target >= first_leaves[b] && target < first_leaves[b + 1];
        const auto donor = std::ranges::find_if(aliases, [&](int32_t i) {
          return i >= (has_target ? target : first_leaves[b]) && i < first_leaves[b + 1] &&
                 !donated[i] && step.operands[i] == step.operands[target];
        });
        if (donor == aliases.end()) continue;
        donated[*donor] = true;
        Donate(*branches[b], output.leaf, *donor - first_leaves[b]);
        // Only one branch runs, so the others' views of the target are no further readers.
        step.reads[*donor].operand = target;
      }
    }
  }

  std::unique_ptr<Dataflow> flow_;
  const FlowIndex& callees_;
  int32_t position_ = 0;
};

const std::vector<ByteView>& Dataflow::LeavesOf(const Instruction* instruction) const {
  return nodes_.at(instruction).leaves;
}

const FlowStep* Dataflow::StepOf(const Instruction* instruction) const {
  const int32_t step = nodes_.at(instruction).step;
  return step < 0 ? nullptr : &steps_[step];
}

ModuleDataflow::ModuleDataflow(const Module& module) {
  for (Computation* computation : module.ControlFlowComputations()) {
    flows_.push_back(DataflowBuilder(*computation, index_).Build());
    index_[computation] = flows_.back().get();
  }
  const std::vector<std::optional<int32_t>> donors = DonatedLeaves(module);
  for (int32_t result = 0; result < donors.size(); ++result) {
    DataflowBuilder::Donate(*index_.at(module.entry()), result, donors[result]);
  }
}

std::vector<std::optional<int32_t>> DonatedLeaves(const Module& module) {
  const ModuleHeader& header = module.header();
  std::vector<int64_t> first_leaves = {0};
  for (const Shape& shape : header.parameter_shapes) {
    first_leaves.push_back(first_leaves.back() + shape.leaf_count());
  }
  std::vector<std::optional<int32_t>> donors(header.result_shape.leaf_count());
  for (const InputOutputAlias& alias : header.aliases) {
    const Shape& parameter = header.parameter_shapes[alias.parameter];
    const Shape& from = parameter.at(alias.parameter_index);
    const Shape& to = header.result_shape.at(alias.output);
    if (from.is_tuple() || from.space() != to.space() || from.byte_size() != to.byte_size()) {
      continue;
    }
    donors[header.result_shape.LeafNumber(alias.output)] =
        first_leaves[alias.parameter] + parameter.LeafNumber(alias.parameter_index);
  }
  return donors;
}

}  // namespace ferry
