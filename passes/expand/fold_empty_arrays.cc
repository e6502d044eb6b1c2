#include "ferry/passes/expand/fold_empty_arrays.h"

#include <algorithm>

#include "ferry/passes/expand/expansion.h"

namespace ferry {
namespace {

using enum Opcode;

bool IsEmptyShape(const Shape& shape) { return shape.is_array() && shape.element_count() == 0; }
bool IsEmpty(const Instruction* op) { return IsEmptyShape(op->shape()); }

bool ComputesNothing(const Instruction& op) {
  if (op.Is(kSort) || op.Is(kTopK) || op.Is(kReduce) || op.Is(kReduceWindow) || op.Is(kScatter)) {
    return IsEmptyShape(op.shape().Leaves()[0]);
  }
  return IsEmpty(&op) && !op.Is(kConstant) && !op.Is(kParameter) && !op.HasSideEffect();
}

// Its result has elements all the same if the empty dimension of its slices is collapsed.
bool GathersNothing(const Instruction& op) {
  return op.Is(kGather) && Contains(op.attrs<GatherAttrs>().slice_sizes, 0);
}

// The result of `op`, with each leaf filled with one of its last operands.
Instruction* FilledWithInits(Builder& builder, const Instruction& op) {
  const std::vector<Shape> shapes = op.shape().Leaves();
  Instructions leaves(op.operands().end() - std::ssize(shapes), op.operands().end());
  for (size_t i = 0; i < leaves.size(); ++i) {
    leaves[i] = BroadcastScalar(builder, leaves[i], shapes[i].dims());
  }
  return builder.Nest(op.shape(), leaves);
}

// For an `op` that has an empty operand, and elements in its result.
Instruction* WithoutEmptyOperands(Builder& builder, const Instruction& op) {
  switch (op.opcode()) {
    case kConcatenate: {
      Instructions parts = op.operands();
      std::erase_if(parts, IsEmpty);
      return parts.size() == 1 ? parts[0] : builder.Concatenate(parts, op.dimensions()[0]);
    }
    case kDynamicUpdateSlice:
      return IsEmpty(op.operand(1)) ? op.operand(0) : nullptr;
    case kScatter:
      return IsEmpty(op.operands().back()) ? builder.Nest(op.shape(), op.operands()) : nullptr;
    case kConvolution:
    case kDot:
    case kFft:
      return builder.Splat(op.shape(), 0);
    case kPad:
    case kReduce:
    case kReduceWindow:
    case kSelectAndScatter:
      return FilledWithInits(builder, op);
    default:
      return nullptr;
  }
}

Instruction* Fold(Builder& builder, Instruction& op) {
  if (ComputesNothing(op) || GathersNothing(op)) return builder.Zeros(op.shape());
  return std::ranges::any_of(op.operands(), IsEmpty) ? WithoutEmptyOperands(builder, op) : nullptr;
}

}  // namespace

absl::StatusOr<bool> FoldEmptyArrays(Module& module) { return ExpandEach(module, Fold); }

}  // namespace ferry
