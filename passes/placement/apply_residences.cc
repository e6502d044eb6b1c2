#include "ferry/passes/placement/apply_residences.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/passes/placement/mover.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/passes/placement/spaces.h"

namespace ferry {
namespace {

bool SharesBufferWithParameter(const Instruction* value) {
  while (value->Is(Opcode::kGetTupleElement) || value->Is(Opcode::kReshape) ||
         value->Is(Opcode::kBitcast) || value->Is(Opcode::kOptBarrier)) {
    value = value->operand(0);
  }
  return value->Is(Opcode::kParameter);
}

// Lets the next iteration overwrite the loop's state while the transfer is still under way.
void DetachUpdateFromState(Instruction* store) {
  Instruction* update = store->operand(1);
  if (store->parent() == store->module().entry() || !SharesBufferWithParameter(update)) return;
  store->SetOperand(1, Builder(store).Copy(update, MemorySpace::kDevice));
}

// Gives all loads one form, but for those with strides, which a dynamic-slice cannot express.
void MakeLoadDynamic(Instruction* load) {
  const auto& slice = load->attrs<SliceAttrs>();
  if (std::ranges::any_of(slice.strides, [](int64_t stride) { return stride != 1; })) return;
  const bool narrow = std::ranges::all_of(
      slice.starts, [](int64_t start) { return start <= std::numeric_limits<int32_t>::max(); });
  Builder builder(load);
  Instructions operands = {load->operand(0)};
  for (const int64_t start : slice.starts) {
    operands.push_back(builder.Integer(start, narrow ? ElementType::kS32 : ElementType::kS64));
  }
  Instruction* dynamic = load->parent()->Add(Opcode::kDynamicSlice, load->shape(), operands,
                                             DynamicSliceAttrs{load->shape().dims()}, load->name());
  dynamic->InheritOrigin(*load);
  load->parent()->Replace(load, dynamic);
}

class Rewriter {
 public:
  Rewriter(const FlowGraph& graph, const Residences& residences)
      : graph_(graph), residences_(residences) {}

  HostWork Run(Module& module) && {
    for (Instruction* parameter : module.entry()->parameters()) {
      CopySpaces(module.header().parameter_shapes[parameter->parameter_number()],
                 parameter->mutable_shape());
    }
    for (Computation* computation : graph_.computations()) {
      for (Instruction* instruction : computation->PostOrder()) Place(instruction);
      computation->set_root(PlacedResult(*computation));
    }
    for (Instruction* identity : identities_) Bypass(identity);
    for (Instruction* store : stores_) DetachUpdateFromState(store);
    for (Instruction* load : static_loads_) MakeLoadDynamic(load);
    mover_.RemoveLeftovers();
    std::erase_if(marked_, [](const Instruction* marked) { return marked->removed(); });
    return {.marked = std::move(marked_), .fills = mover_.fills()};
  }

 private:
  Leaf First(const Instruction* instruction) const { return graph_.FirstLeaf(instruction); }
  bool IsHost(Leaf leaf) const { return residences_[leaf] == Residence::kHost; }
  bool IsHost(const Instruction* instruction) const {
    return instruction->shape().leaf_count() > 0 && IsHost(First(instruction));
  }

  void Place(Instruction* instruction) {
    const Role role = RoleOf(*instruction);
    if (role != Role::kHostCall) instruction->set_host_compute(false);
    switch (role) {
      case Role::kToDevice:
        HonourAnnotation(instruction, 0);
        MoveOperands(instruction, Destination::kDevice);
        [[fallthrough]];
      case Role::kToHost:
        // The uses of a MoveToHost make the copy, those that need one.
        CopySpaces(instruction->operand(0)->shape(), instruction->mutable_shape());
        return identities_.push_back(instruction);
      case Role::kPlumbing:
        return PlacePlumbing(instruction);
      case Role::kControlFlow:
        return PlaceControlFlow(instruction);
      case Role::kView:
        return PlaceView(instruction);
      case Role::kSlice:
        return IsHost(instruction) ? RunOnHost(instruction) : PlaceDeviceSlice(instruction);
      case Role::kUpdate:
        return PlaceUpdate(instruction);
      case Role::kHostCall:
      case Role::kCustomCall:
        return PlaceOpaque(instruction);
      case Role::kDeviceOnly:
        return MoveOperands(instruction, Destination::kDevice);
      case Role::kCompute:
        return IsHost(instruction) ? RunOnHost(instruction)
                                   : MoveOperands(instruction, Destination::kDevice);
    }
  }

  // Moving operands.

  void MoveOperand(Instruction* user, int64_t i, Destination destination) {
    user->SetOperand(i, mover_.Move(user->operand(i), [&](int64_t) { return destination; }));
  }

  void MoveOperands(Instruction* user, Destination destination, int64_t first = 0) {
    for (int64_t i = first; i < user->operand_count(); ++i) MoveOperand(user, i, destination);
  }

  Destination TargetDestination(Leaf from) const {
    return residences_.IsOnHostPath(from) ? Destination::kHostTarget
                                          : Destination::kUnannotatedHostTarget;
  }

  // Moves each leaf of `value` to where its counterpart, counting from `to`, belongs.
  Instruction* MoveToMatch(Instruction* value, Leaf to) {
    const Leaf from = First(value);
    return mover_.Move(value, [&](int64_t i) {
      if (!IsHost(to + i)) return Destination::kDevice;
      return residences_.BecomesTarget(to + i) ? TargetDestination(from + i) : Destination::kHost;
    });
  }

  // For a use that can take either space: only an annotation moves the operand.
  void HonourAnnotation(Instruction* user, int64_t operand) {
    const Leaf from = First(user->operand(operand));
    user->SetOperand(operand, mover_.Move(user->operand(operand), [&](int64_t i) {
      return residences_[from + i] == Residence::kDevice ? Destination::kAsItIs
                                                         : Destination::kHost;
    }));
  }

  void SetResultSpaces(Instruction* instruction, Leaf like) {
    SetSpaces(instruction->mutable_shape(), [&](int64_t i) { return IsHost(like + i); });
  }

  // One function for each role.

  void RunOnHost(Instruction* instruction) {
    PlaceOpaque(instruction);
    Mark(instruction);
  }

  void Mark(Instruction* instruction) {
    instruction->set_host_compute(true);
    marked_.push_back(instruction);
  }

  void PlaceOpaque(Instruction* instruction) {
    for (int64_t i = 0; i < instruction->operand_count(); ++i) HonourAnnotation(instruction, i);
    SetResultSpaces(instruction, First(instruction));
    if (instruction->Is(Opcode::kAsyncStart)) RecordOperandSpaces(instruction, {0});
    if (!instruction->Is(Opcode::kCustomCall)) return;
    for (const OutputAlias& alias : instruction->attrs<CustomCallAttrs>().aliases) {
      CopySpaces(instruction->operand(alias.operand)->shape().at(alias.operand_index),
                 instruction->mutable_shape().at(alias.output));
    }
  }

  void PlacePlumbing(Instruction* instruction) {
    if (instruction->Is(Opcode::kParameter)) return;
    if (instruction->Is(Opcode::kTuple)) {
      Leaf to = First(instruction);
      for (int64_t i = 0; i < instruction->operand_count(); ++i) {
        instruction->SetOperand(i, MoveToMatch(instruction->operand(i), to));
        to += instruction->operand(i)->shape().leaf_count();
      }
      return RecordOperandSpaces(instruction, {});
    }
    ShapeIndex part;
    if (instruction->Is(Opcode::kGetTupleElement)) {
      part = {instruction->tuple_index()};
    } else if (instruction->Is(Opcode::kAsyncDone)) {
      part = {1};
    } else if (!instruction->Is(Opcode::kAsyncUpdate)) {
      instruction->SetOperand(0, MoveToMatch(instruction->operand(0), First(instruction)));
    }
    CopySpaces(instruction->operand(0)->shape().at(part), instruction->mutable_shape());
  }

  static void RecordOperandSpaces(Instruction* user, ShapeIndex tuple) {
    tuple.push_back(0);
    for (const Instruction* operand : user->operands()) {
      CopySpaces(operand->shape(), user->mutable_shape().at(tuple));
      ++tuple.back();
    }
  }

  void PassArgument(Instruction* caller, int64_t operand, Instruction* parameter) {
    caller->SetOperand(operand, MoveToMatch(caller->operand(operand), First(parameter)));
    SetResultSpaces(parameter, First(parameter));
  }

  void PlaceControlFlow(Instruction* caller) {
    if (caller->Is(Opcode::kWhile)) return PlaceLoop(caller);
    const bool is_async = caller->Is(Opcode::kAsyncStart);
    if (caller->Is(Opcode::kConditional)) {
      MoveOperand(caller, 0, Destination::kDevice);
      for (int64_t i = 1; i < caller->operand_count(); ++i) {
        PassArgument(caller, i, caller->callee(i - 1)->parameter(0));
      }
    } else {
      for (int64_t i = 0; i < caller->operand_count(); ++i) {
        PassArgument(caller, i, caller->callee()->parameter(i));
      }
    }
    SetResultSpaces(caller, First(caller));
    if (is_async) RecordOperandSpaces(caller, {0});
    for (const Computation* callee : caller->callees()) {
      result_leaves_[callee] = First(caller) + (is_async ? AsyncResultOffset(*caller) : 0);
    }
  }

  // A slot is on the host if either end is. Where only the first value is, the uses of the loop's
  // result still expect a device value, and fetch it.
  void PlaceLoop(Instruction* loop) {
    Instruction* state = loop->while_body()->parameter(0);
    PassArgument(loop, 0, state);
    SetResultSpaces(loop, First(state));
    SetResultSpaces(loop->while_condition()->parameter(0), First(state));
    result_leaves_[loop->while_body()] = First(state);
    result_leaves_[loop->while_condition()] = FlowGraph::kNowhere;
  }

  void PlaceView(Instruction* view) {
    view->SetOperand(0, MoveToMatch(view->operand(0), First(view)));
    if (!IsHost(view)) return;
    SetResultSpaces(view, First(view));
    const bool is_identity = view->shape() == view->operand(0)->shape();
    const bool only_for_target = !residences_.IsOnHostPath(First(view));
    if (view->Is(Opcode::kCopy)) {
      if (is_identity) only_for_target ? identities_.push_back(view) : Mark(view);
    } else if (view->Is(Opcode::kReshape)) {
      if (!is_identity && !only_for_target) Mark(view);
    } else if (!view->Is(Opcode::kBitcast)) {
      Mark(view);
    }
  }

  void PlaceDeviceSlice(Instruction* slice) {
    HonourAnnotation(slice, 0);
    MoveOperands(slice, Destination::kDevice, /*first=*/1);
    if (slice->Is(Opcode::kSlice) && slice->operand(0)->shape().on_host()) {
      static_loads_.push_back(slice);
    }
  }

  void PlaceUpdate(Instruction* update) {
    if (!IsHost(update)) return MoveOperands(update, Destination::kDevice);
    if (IsHost(update->operand(1))) return RunOnHost(update);
    MoveOperand(update, 0, TargetDestination(First(update->operand(0))));
    MoveOperands(update, Destination::kDevice, /*first=*/1);
    SetResultSpaces(update, First(update));
    stores_.push_back(update);
  }

  Instruction* PlacedResult(const Computation& computation) {
    const Module& module = computation.module();
    if (&computation != module.entry()) {
      return MoveToMatch(computation.root(), result_leaves_.at(&computation));
    }
    const std::vector<Shape> declared = module.header().result_shape.Leaves();
    return mover_.Move(computation.root(), [&](int64_t i) {
      return declared[i].on_host() ? Destination::kHost : Destination::kDevice;
    });
  }

  const FlowGraph& graph_;
  const Residences& residences_;
  Mover mover_;
  absl::flat_hash_map<const Computation*, Leaf> result_leaves_;  // Which each root must match.
  Instructions marked_;

  // These are rewritten last, as the graph knows only the instructions that it was built from.
  Instructions identities_;
  Instructions stores_;
  Instructions static_loads_;
};

}  // namespace

HostWork ApplyResidences(Module& module, const FlowGraph& graph, const Residences& residences) {
  return Rewriter(graph, residences).Run(module);
}

}  // namespace ferry
