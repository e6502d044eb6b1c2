#include "ferry/passes/expand/expand_select_and_scatter.h"

#include <limits>

#include "ferry/passes/expand/expansion.h"
#include "ferry/passes/expand/formula.h"

namespace ferry {
namespace {

// The position of a window that has seen only padding. A scatter ignores it as out of bounds.
constexpr int64_t kNoPosition = -1;

// Of two pairs of an element and its position, keeps the one that `op` selects.
Computation* Chooser(const Instruction& op, ElementType position_type) {
  Computation* chooser = op.module().AddComputation("choose");
  Builder builder(chooser, &op);
  const Shape element = Shape::Scalar(op.shape().type());
  const Term held(builder, builder.Parameter(element, "held"));
  const Term held_at(builder, builder.Parameter(Shape::Scalar(position_type), "held_at"));
  const Term rival(builder, builder.Parameter(element, "rival"));
  const Term rival_at(builder, builder.Parameter(Shape::Scalar(position_type), "rival_at"));
  const Term wins(builder, chooser->AddInlined(*op.callee(0), {held.value(), rival.value()}));
  const Term keep = (rival_at == kNoPosition) | ((held_at != kNoPosition) & wins);
  chooser->set_root(
      builder.Tuple({Select(keep, held, rival).value(), Select(keep, held_at, rival_at).value()}));
  return chooser;
}

Instruction* Expand(Builder& builder, Instruction& op) {
  if (!op.Is(Opcode::kSelectAndScatter)) return nullptr;
  Instruction* input = op.operand(0);
  Instruction* source = op.operand(1);
  Instruction* init = op.operand(2);
  const Dims& dims = op.shape().dims();
  const int64_t count = Product(dims);
  const ElementType position_type =
      count <= std::numeric_limits<int32_t>::max() ? ElementType::kS32 : ElementType::kS64;

  Instruction* positions = builder.Reshape(builder.Iota(Shape(position_type, {count}), 0), dims);
  Instruction* chosen =
      builder.Op(Opcode::kReduceWindow, VariadicShape({input, positions}, source->shape().dims()),
                 {input, positions, init, builder.Integer(kNoPosition, position_type)},
                 op.attributes(), {Chooser(op, position_type)});
  const ScatterAttrs by_element = {.inserted_window_dims = {0},
                                   .scatter_dims_to_operand_dims = {0},
                                   .index_vector_dim = source->shape().rank()};
  Instruction* target = builder.Broadcast(init, {count});
  return builder.Reshape(
      builder.Op(Opcode::kScatter, target->shape(),
                 {target, builder.GetTupleElement(chosen, 1), source}, by_element, {op.callee(1)}),
      dims);
}

}  // namespace

absl::StatusOr<bool> ExpandSelectAndScatter(Module& module) { return ExpandEach(module, Expand); }

}  // namespace ferry
