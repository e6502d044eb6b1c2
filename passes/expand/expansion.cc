#include "ferry/passes/expand/expansion.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace ferry {
namespace {

bool IsHostArray(const Instruction* op) { return op->shape().on_host(); }

}  // namespace

bool ExpandEach(Module& module, Expander expand) {
  bool changed = false;
  for (Instruction* op : module.PostOrder()) {
    if (IsHostArray(op) || std::ranges::any_of(op->operands(), IsHostArray)) continue;
    Builder builder(op);
    if (Instruction* replacement = expand(builder, *op)) {
      op->parent()->Replace(op, replacement);
      changed = true;
    }
  }
  return changed;
}

Instructions ApplyToArrays(Builder& builder, const Computation& scalar, InstructionSpan arrays) {
  const Dims& dims = arrays[0]->shape().dims();
  absl::flat_hash_map<const Instruction*, Instruction*> repeated;
  for (const Instruction* op : scalar.PostOrder()) {
    Instructions operands;
    for (const Instruction* operand : op->operands()) operands.push_back(repeated.at(operand));
    Instruction*& array = repeated[op];
    if (op->Is(Opcode::kParameter)) {
      array = arrays[op->parameter_number()];
    } else if (op->Is(Opcode::kConstant)) {
      array = BroadcastScalar(builder, builder.Constant(op->literal()), dims);
    } else if (op->Is(Opcode::kTuple)) {
      array = builder.Tuple(operands);
    } else {
      array = builder.Op(op->opcode(), op->shape().WithDims(dims), operands, op->attributes());
    }
  }
  return builder.Leaves(repeated.at(scalar.root()));
}

Instruction* BroadcastScalar(Builder& builder, Instruction* x, DimSpan dims) {
  return x->shape().rank() == std::ssize(dims) ? x : builder.Broadcast(x, dims);
}

Shape VariadicShape(InstructionSpan arrays, DimSpan dims) {
  std::vector<Shape> shapes;
  for (const Instruction* array : arrays) shapes.emplace_back(array->shape().type(), dims);
  return shapes.size() == 1 ? shapes[0] : Shape::Tuple(shapes);
}

}  // namespace ferry
