#include "ferry/passes/placement/legalize_host_copies.h"

#include <algorithm>
#include <optional>

#include "absl/container/btree_map.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/placement/flow_graph.h"
#include "ferry/passes/placement/prepare_placement.h"
#include "ferry/passes/placement/rearrangement.h"
#include "ferry/passes/placement/residence.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// A transfer in runs shorter than this is slower than transposing the array on the CPU first.
constexpr int64_t kMinRunBytes = 64;

void KeepStreamedSlotsOnHost(const Instruction& loop) {
  Instruction* next_state = loop.while_body()->root();
  if (!next_state->Is(Opcode::kTuple)) return;
  for (int64_t slot = 0; slot < next_state->operand_count(); ++slot) {
    const Instruction* value = next_state->operand(slot);
    if (value->IsCustomCall(kMoveToDevice) && StateSlot(*value->operand(0)) == slot &&
        next_state->users().empty()) {
      next_state->SetOperand(slot, value->operand(0));
    }
  }
}

bool ChangesLayout(const Instruction& instruction) {
  return instruction.Is(Opcode::kCopy) && instruction.shape() != instruction.operand(0)->shape();
}

bool Rearranges(const Instruction& instruction) {
  const std::optional<Dims> order = LongDimensionOrder(instruction);
  return order && RoleOf(instruction) != Role::kHostCall &&
         instruction.shape().element_count() > 0 &&
         (ChangesLayout(instruction) || !std::ranges::is_sorted(*order));
}

// All that lies between one rearrangement and the device. Each leaf is to hold the source instead.
struct HostPath {
  struct Exit {
    Instruction* user;     // A MoveToDevice or a load.
    Dims long_dimensions;  // Of its operand,
    Dims order;            // which are the source's in this order.
  };

  Shape source;
  absl::btree_map<Leaf, Dims> orders;  // Of the source's long dimensions in each leaf.
  Instructions rearrangements;
  Instructions stores;
  std::vector<Exit> exits;
};

class PathFinder {
 public:
  PathFinder(const FlowGraph& graph, const Residences& residences)
      : graph_(graph), residences_(residences), visited_(graph.leaf_count()) {}

  // Unset if `start` is not on a host path, or has to stay where it is.
  std::optional<HostPath> From(Instruction* start) {
    const Leaf first = graph_.FirstLeaf(start);
    if (residences_[first] == Residence::kDevice) return std::nullopt;
    path_ = {.source = start->operand(0)->shape(), .rearrangements = {start}};
    pending_.clear();
    if (!Enter(first, *LongDimensionOrder(*start))) return std::nullopt;
    while (!pending_.empty()) {
      const Leaf leaf = pending_.back();
      pending_.pop_back();
      for (const Use& use : graph_.UsesOf(leaf)) {
        if (!Follow(use)) return std::nullopt;
      }
    }
    if (!IsClosed()) return std::nullopt;
    return std::move(path_);
  }

 private:
  // A leaf belongs to one path at most, and is tried once.
  bool Enter(Leaf leaf, const Dims& order) {
    if (visited_[leaf]) return path_.orders.contains(leaf) && path_.orders[leaf] == order;
    visited_[leaf] = true;
    path_.orders[leaf] = order;
    pending_.push_back(leaf);
    return true;
  }

  bool Follow(const Use& use) {
    const Dims order = path_.orders[use.from];
    if (use.flow == Flow::kForward || use.flow == Flow::kLoopExit || use.flow == Flow::kToHost) {
      return !use.user->Is(Opcode::kAsyncStart) && Enter(use.to, order);
    }
    if (use.user->IsCustomCall(kMoveToDevice) && use.flow == Flow::kToDevice) return Leave(use);
    if (use.flow == Flow::kSliced && residences_[use.to] == Residence::kDevice) {
      return LoadsLongRuns(*use.user, order) && Leave(use);
    }
    const std::optional<Dims> step = LongDimensionOrder(*use.user);
    if (step && (use.flow == Flow::kView || use.flow == Flow::kCompute)) {
      path_.rearrangements.push_back(use.user);
      return Enter(use.to, Permute(order, *step));
    }
    // What remains reads the source as it is, so only the layout may differ.
    if (!std::ranges::is_sorted(order) || !graph_.owner(use.from)->shape().is_array() ||
        graph_.owner(use.from)->shape().dims() != path_.source.dims()) {
      return false;
    }
    if (use.flow != Flow::kTarget) {
      return use.flow == Flow::kCompute || use.flow == Flow::kSqueeze || use.flow == Flow::kSliced;
    }
    path_.stores.push_back(use.user);
    return Enter(use.to, order);
  }

  bool Leave(const Use& use) {
    path_.exits.push_back(
        {use.user, LongDimensions(use.user->operand(0)->shape()), path_.orders[use.from]});
    return use.user->shape().element_count() > 0;
  }

  bool LoadsLongRuns(const Instruction& load, const Dims& order) const {
    if (std::ranges::is_sorted(order)) return true;
    const Shape& whole = load.operand(0)->shape();
    const int64_t innermost = LongDimensions(whole)[InversePermutation(order).back()];
    const int64_t run = load.shape().dim(innermost);
    return run == whole.dim(innermost) || run * ByteWidth(whole.type()) >= kMinRunBytes;
  }

  // Whether no other value shares a loop slot or a conditional's result with the path.
  bool IsClosed() const {
    for (const auto& [leaf, order] : path_.orders) {
      for (const Use& use : graph_.UsesInto(leaf)) {
        if (use.flow == Flow::kForward && !path_.orders.contains(use.from)) return false;
      }
    }
    return true;
  }

  const FlowGraph& graph_;
  const Residences& residences_;
  std::vector<bool> visited_;
  std::vector<Leaf> pending_;
  HostPath path_;
};

// The same elements as the load of `exit`, cut from the source.
Instruction* SliceOfSource(Builder& builder, const HostPath::Exit& exit, const Shape& source) {
  const Instruction& load = *exit.user;
  const Dims to = Permute(LongDimensions(source), exit.order);
  const auto reorder = [&]<typename List>(const List& values, List result) {
    for (size_t i = 0; i < to.size(); ++i) result[to[i]] = values[exit.long_dimensions[i]];
    return result;
  };
  const Dims zeros(source.rank(), 0);
  const Dims ones(source.rank(), 1);
  if (load.Is(Opcode::kSlice)) {
    const auto& slice = load.attrs<SliceAttrs>();
    return builder.Slice(load.operand(0), reorder(slice.starts, zeros), reorder(slice.limits, ones),
                         reorder(slice.strides, ones));
  }
  const Instructions starts(load.operands().begin() + 1, load.operands().end());
  // Any index is clamped to zero in a dimension of size 1.
  Instruction* any = starts.empty() ? builder.Integer(0) : starts.front();
  return builder.DynamicSlice(load.operand(0), reorder(starts, Instructions(source.rank(), any)),
                              reorder(load.shape().dims(), ones));
}

void RearrangeOnDevice(const HostPath::Exit& exit, const Shape& source) {
  Builder builder(exit.user);
  Instruction* value = exit.user->operand(0);
  if (!exit.user->IsCustomCall(kMoveToDevice)) {
    value = SliceOfSource(builder, exit, source);
    value->mutable_shape().SetMinorToMajor(source.layout().minor_to_major);
  }
  value = builder.Op(Opcode::kCustomCall, value->shape(), {value},
                     CustomCallAttrs{std::string(kMoveToDevice)});
  exit.user->parent()->Replace(
      exit.user, Rearrange(builder, value, LongDimensions(source), exit.order, exit.user->shape()));
}

void MatchUpdateToTarget(Instruction* store) {
  Instruction* update = store->operand(1);
  const Dims& layout = store->shape().layout().minor_to_major;
  if (update->shape().layout().minor_to_major == layout) return;
  Shape relaid(update->shape().type(), update->shape().dims());
  relaid.SetMinorToMajor(layout);
  store->SetOperand(1, Builder(store).Op(Opcode::kCopy, relaid, {update}));
}

void HoldSource(const FlowGraph& graph, const HostPath& path) {
  for (const auto& [leaf, order] : path.orders) {
    Instruction* owner = graph.owner(leaf);
    Shape& shape = owner->mutable_shape();
    shape.at(shape.LeafIndices()[leaf - graph.FirstLeaf(owner)]) = path.source;
  }
  for (Instruction* step : path.rearrangements) step->parent()->Replace(step, step->operand(0));
  for (const HostPath::Exit& exit : path.exits) RearrangeOnDevice(exit, path.source);
  for (Instruction* store : path.stores) MatchUpdateToTarget(store);
}

void SwapWithAnnotation(Instruction* step) {
  Instruction* annotation = step->operand(0);
  Instruction* swapped = step->parent()->AddClone(*annotation, {step});
  swapped->mutable_shape() = step->shape();
  step->ReplaceAllUsesWith(swapped);
  step->SetOperand(0, annotation->operand(0));
  step->parent()->RemoveIfDead(annotation);
}

}  // namespace

absl::StatusOr<bool> LegalizeHostCopies(Module& module) {
  if (!MentionsHost(module)) return false;
  FERRY_RETURN_IF_ERROR(PrepareForPlacement(module));
  for (const Instruction* instruction : module.PostOrder()) {
    if (instruction->Is(Opcode::kWhile)) KeepStreamedSlotsOnHost(*instruction);
  }

  const FlowGraph graph(module);
  const Residences residences(module, graph);
  PathFinder finder(graph, residences);
  std::vector<HostPath> paths;
  for (const Computation* computation : graph.computations()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (!Rearranges(*instruction)) continue;
      if (std::optional<HostPath> path = finder.From(instruction))
        paths.push_back(*std::move(path));
    }
  }
  for (const HostPath& path : paths) HoldSource(graph, path);

  for (const Computation* computation : graph.computations()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (Rearranges(*instruction) && !instruction->Is(Opcode::kBitcast) &&
          instruction->operand(0)->IsCustomCall(kMoveToHost)) {
        SwapWithAnnotation(instruction);
      }
    }
  }
  return true;
}

}  // namespace ferry
