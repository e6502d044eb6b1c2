#include "ferry/passes/placement/flow_graph.h"

#include <algorithm>

#include "ferry/passes/placement/roles.h"

namespace ferry {
namespace {

bool IsSqueeze(const Instruction& instruction) {
  return instruction.Is(Opcode::kReduce) && instruction.shape().is_array() &&
         instruction.shape().element_count() == instruction.operand(0)->shape().element_count();
}

absl::Span<const Use> EqualRange(const std::vector<Use>& uses, Leaf leaf, Leaf Use::* end) {
  const auto range = std::ranges::equal_range(uses, leaf, {}, end);
  return {std::to_address(range.begin()), range.size()};
}

}  // namespace

// Records the uses that each instruction makes.
class FlowGraph::Wiring {
 public:
  explicit Wiring(FlowGraph& graph) : graph_(graph) {}

  void AddUsesBy(Instruction* user) {
    user_ = user;
    const Leaf result = First(user);
    switch (RoleOf(*user)) {
      case Role::kToHost:
        return Link(Flow::kToHost, user->operand(0), result);
      case Role::kView:
        return Link(Flow::kView, user->operand(0), result);
      case Role::kToDevice:
      case Role::kDeviceOnly:
        return ReadOperands(Flow::kToDevice, kNowhere);
      case Role::kPlumbing:
        return AddPlumbing();
      case Role::kControlFlow:
        return AddControlFlow();
      case Role::kSlice:
        Read(Flow::kSliced, user->operand(0), result);
        return ReadOperands(Flow::kSliceIndex, result, /*first=*/1);
      case Role::kUpdate:
        Read(Flow::kTarget, user->operand(0), result);
        Read(Flow::kUpdate, user->operand(1), result);
        return ReadOperands(Flow::kUpdateIndex, result, /*first=*/2);
      case Role::kHostCall:
        return ReadOperands(Flow::kHostCall, kNowhere);
      case Role::kCustomCall:
        ReadOperands(Flow::kCustomCall, kNowhere);
        return AddAliases(user->attrs<CustomCallAttrs>().aliases, user);
      case Role::kCompute:
        return AddCompute();
    }
  }

  void AddResults(const Module& module) {
    user_ = module.entry()->root();
    Leaf leaf = First(user_);
    for (const Shape& declared : module.header().result_shape.Leaves()) {
      Add(declared.on_host() ? Flow::kHostResult : Flow::kDeviceResult, leaf++, kNowhere);
    }
  }

 private:
  Leaf First(const Instruction* instruction) const { return graph_.FirstLeaf(instruction); }

  void Add(Flow flow, Leaf from, Leaf to) { graph_.uses_.push_back({flow, from, to, user_}); }

  // Each leaf of `shape` flows to its counterpart.
  void Link(Flow flow, const Shape& shape, Leaf from, Leaf to) {
    for (int64_t i = 0, count = shape.leaf_count(); i < count; ++i) Add(flow, from + i, to + i);
  }
  void Link(Flow flow, const Instruction* from, Leaf to) {
    Link(flow, from->shape(), First(from), to);
  }
  void Forward(const Instruction* from, const Instruction* to) {
    Link(Flow::kForward, from, First(to));
  }

  // Each leaf of `value` flows to the one leaf `to`.
  void Read(Flow flow, const Instruction* value, Leaf to) {
    for (int64_t i = 0, count = value->shape().leaf_count(); i < count; ++i) {
      Add(flow, First(value) + i, to);
    }
  }
  void ReadOperands(Flow flow, Leaf to, int64_t first = 0) {
    for (int64_t i = first; i < user_->operand_count(); ++i) Read(flow, user_->operand(i), to);
  }

  void AddCompute() {
    const Leaf result = First(user_);
    const int64_t count = user_->shape().leaf_count();
    ReadOperands(IsSqueeze(*user_) ? Flow::kSqueeze : Flow::kCompute,
                 count > 0 ? result : kNowhere);
    // The first result stands for the instruction, which keeps the number of uses linear.
    for (int64_t i = 1; i < count; ++i) Add(Flow::kCompute, result, result + i);
  }

  void AddPlumbing() {
    if (user_->Is(Opcode::kTuple)) {
      Leaf to = First(user_);
      for (const Instruction* element : user_->operands()) {
        Link(Flow::kForward, element, to);
        to += element->shape().leaf_count();
      }
    } else if (!user_->Is(Opcode::kParameter)) {
      const Instruction* from = user_->operand(0);
      const int64_t offset = user_->Is(Opcode::kGetTupleElement)
                                 ? ElementOffsets(from)[user_->tuple_index()]
                             : user_->Is(Opcode::kAsyncDone) ? AsyncResultOffset(*from)
                                                             : 0;
      Link(Flow::kForward, user_->shape(), First(from) + offset, First(user_));
    }
  }

  void AddControlFlow() {
    if (user_->Is(Opcode::kWhile)) return AddLoop();
    if (user_->Is(Opcode::kConditional)) return AddBranches();
    const Computation* callee = user_->callee();
    for (int64_t i = 0; i < user_->operand_count(); ++i) {
      Forward(user_->operand(i), callee->parameter(i));
    }
    if (user_->Is(Opcode::kCall)) return Forward(callee->root(), user_);
    Link(Flow::kForward, callee->root(), First(user_) + AsyncResultOffset(*user_));
    if (callee->root()->Is(Opcode::kCustomCall)) {
      AddAliases(user_->attrs<AsyncAttrs>().aliases, callee->root());
    }
  }

  void AddLoop() {
    const Computation* body = user_->while_body();
    const Instruction* state = body->parameter(0);
    Forward(user_->operand(0), state);
    Forward(body->root(), state);
    Forward(body->root(), user_);
    Link(Flow::kLoopExit, state, First(user_));
    Forward(state, user_->while_condition()->parameter(0));
    Read(Flow::kToDevice, user_->while_condition()->root(), kNowhere);
  }

  void AddBranches() {
    Read(Flow::kToDevice, user_->operand(0), kNowhere);
    for (int64_t i = 0; i < user_->callees().size(); ++i) {
      Forward(user_->operand(i + 1), user_->callee(i)->parameter(0));
      Forward(user_->callee(i)->root(), user_);
    }
  }

  void AddAliases(const std::vector<OutputAlias>& aliases, const Instruction* result) {
    for (const OutputAlias& alias : aliases) {
      const Instruction* operand = user_->operand(alias.operand);
      Link(Flow::kAlias, result->shape().at(alias.output),
           First(operand) + operand->shape().LeafNumber(alias.operand_index),
           First(result) + result->shape().LeafNumber(alias.output));
    }
  }

  // Remembered, since a wide tuple has as many readers as elements.
  const std::vector<int64_t>& ElementOffsets(const Instruction* tuple) {
    std::vector<int64_t>& offsets = element_offsets_[tuple];
    if (offsets.empty()) {
      offsets.push_back(0);
      for (const Shape& element : tuple->shape().elements()) {
        offsets.push_back(offsets.back() + element.leaf_count());
      }
    }
    return offsets;
  }

  FlowGraph& graph_;
  Instruction* user_ = nullptr;
  absl::flat_hash_map<const Instruction*, std::vector<int64_t>> element_offsets_;
};

FlowGraph::FlowGraph(const Module& module) : computations_(DeviceComputations(module)) {
  Instructions instructions;
  for (const Computation* computation : computations_) {
    for (Instruction* instruction : computation->instructions()) {
      instructions.push_back(instruction);
      first_leaves_[instruction] = leaf_count();
      owners_.insert(owners_.end(), instruction->shape().leaf_count(), instruction);
    }
  }
  Wiring wiring(*this);
  for (Instruction* instruction : instructions) wiring.AddUsesBy(instruction);
  wiring.AddResults(module);
  uses_by_destination_ = uses_;
  std::ranges::stable_sort(uses_, {}, &Use::from);
  std::ranges::stable_sort(uses_by_destination_, {}, &Use::to);
}

absl::Span<const Use> FlowGraph::UsesOf(Leaf leaf) const {
  return EqualRange(uses_, leaf, &Use::from);
}

absl::Span<const Use> FlowGraph::UsesInto(Leaf leaf) const {
  return EqualRange(uses_by_destination_, leaf, &Use::to);
}

std::vector<bool> FlowGraph::Reaches(UseTest ends, UseTest passes) const {
  std::vector<bool> reaches(leaf_count());
  std::vector<Leaf> pending;
  const auto visit = [&](absl::Span<const Use> uses, UseTest accepts) {
    for (const Use& use : uses) {
      if (reaches[use.from] || !accepts(use)) continue;
      reaches[use.from] = true;
      pending.push_back(use.from);
    }
  };
  visit(uses_, ends);
  while (!pending.empty()) {
    const Leaf leaf = pending.back();
    pending.pop_back();
    visit(UsesInto(leaf), passes);
  }
  return reaches;
}

std::vector<bool> FlowGraph::Reaches(FlowSet ends, FlowSet passes) const {
  return Reaches([&](const Use& use) { return ends.contains(use.flow); },
                 [&](const Use& use) { return passes.contains(use.flow); });
}

int64_t AsyncResultOffset(const Instruction& start) { return start.shape().LeafNumber({1}); }

}  // namespace ferry
