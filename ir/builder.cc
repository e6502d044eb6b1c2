#include "ferry/ir/builder.h"

#include <algorithm>
#include <utility>

#include "ferry/support/math.h"

namespace ferry {
namespace {

Dims ToDims(DimSpan dims) { return {dims.begin(), dims.end()}; }

Shape ShapeLike(const Instruction* x, ElementType type) { return {type, x->shape().dims()}; }

ElementType UnaryResultType(Opcode opcode, ElementType type) {
  if (opcode == Opcode::kIsFinite) return ElementType::kPred;
  const bool real = opcode == Opcode::kAbs || opcode == Opcode::kReal || opcode == Opcode::kImag;
  return real ? RealTypeOf(type) : type;
}

Instructions Join(Instructions first, InstructionSpan rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

}  // namespace

Instruction* Builder::Op(Opcode opcode, Shape shape, InstructionSpan operands,
                         Attributes attributes, std::vector<Computation*> callees) {
  Instruction* added = computation_->Add(opcode, std::move(shape), operands, std::move(attributes));
  added->SetCallees(std::move(callees));
  if (origin_ != nullptr) added->InheritOrigin(*origin_);
  return added;
}

Instruction* Builder::Parameter(Shape shape, std::string_view name) {
  Instruction* parameter = computation_->AddParameter(std::move(shape), name);
  if (origin_ != nullptr) parameter->InheritOrigin(*origin_);
  return parameter;
}

Instruction* Builder::Constant(Literal value) {
  Shape shape = value.shape();
  return Op(Opcode::kConstant, std::move(shape), {}, ConstantAttrs{std::move(value)});
}

Instruction* Builder::Integer(int64_t value, ElementType type) {
  return Constant(Literal::FromInteger(type, value));
}

Instruction* Builder::Splat(const Shape& shape, double value) {
  Instruction* scalar = Constant(Literal::FromDouble(shape.type(), value));
  return shape.rank() == 0 ? scalar : Broadcast(scalar, shape.dims());
}

Instruction* Builder::Zeros(const Shape& shape) {
  Instructions leaves;
  for (const Shape& leaf : shape.Leaves()) {
    leaves.push_back(leaf.element_count() <= 1 ? Constant(Literal(leaf)) : Splat(leaf, 0));
  }
  return Nest(shape, leaves);
}

Instruction* Builder::Iota(const Shape& shape, int64_t dimension) {
  return Op(Opcode::kIota, Shape(shape.type(), shape.dims()), {}, IotaAttrs{dimension});
}

Instruction* Builder::Unary(Opcode opcode, Instruction* x) {
  return Op(opcode, ShapeLike(x, UnaryResultType(opcode, x->shape().type())), {x});
}

Instruction* Builder::Binary(Opcode opcode, Instruction* x, Instruction* y) {
  ElementType type = x->shape().type();
  if (opcode == Opcode::kComplex) {
    type = ComplexTypeOf(type);
  }
  return Op(opcode, ShapeLike(x, type), {x, y});
}

Instruction* Builder::WithInteger(Opcode opcode, Instruction* x, int64_t y) {
  Instruction* scalar = Integer(y, x->shape().type());
  return Binary(opcode, x, x->shape().rank() == 0 ? scalar : Broadcast(scalar, x->shape().dims()));
}

Instruction* Builder::Compare(Comparison direction, Instruction* x, Instruction* y) {
  return Op(Opcode::kCompare, ShapeLike(x, ElementType::kPred), {x, y}, CompareAttrs{direction});
}

Instruction* Builder::Select(Instruction* predicate, Instruction* on_true, Instruction* on_false) {
  return Op(Opcode::kSelect, ShapeLike(on_true, on_true->shape().type()),
            {predicate, on_true, on_false});
}

Instruction* Builder::Convert(Instruction* x, ElementType type) {
  return x->shape().type() == type ? x : Op(Opcode::kConvert, ShapeLike(x, type), {x});
}

Instruction* Builder::Reshape(Instruction* x, DimSpan dims) {
  return DimSpan(x->shape().dims()) == dims ? x
                                            : Op(Opcode::kReshape, x->shape().WithDims(dims), {x});
}

Instruction* Builder::Transpose(Instruction* x, DimSpan permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  return Op(Opcode::kTranspose, Shape(x->shape().type(), Permute(x->shape().dims(), permutation)),
            {x}, DimensionsAttrs{ToDims(permutation)});
}

Instruction* Builder::Broadcast(Instruction* x, DimSpan dims, DimSpan dimensions) {
  return Op(Opcode::kBroadcast, Shape(x->shape().type(), dims), {x},
            DimensionsAttrs{ToDims(dimensions)});
}

Instruction* Builder::Slice(Instruction* x, DimSpan starts, DimSpan limits, DimSpan strides) {
  SliceAttrs slice{ToDims(starts), ToDims(limits),
                   strides.empty() ? Dims(starts.size(), 1) : ToDims(strides)};
  Dims dims;
  for (size_t i = 0; i < starts.size(); ++i) {
    dims.push_back(CeilDiv(limits[i] - starts[i], slice.strides[i]));
  }
  return Op(Opcode::kSlice, x->shape().WithDims(dims), {x}, std::move(slice));
}

Instruction* Builder::SliceInDim(Instruction* x, int64_t dimension, int64_t start, int64_t limit) {
  Dims starts(x->shape().rank(), 0);
  Dims limits = x->shape().dims();
  starts[dimension] = start;
  limits[dimension] = limit;
  return Slice(x, starts, limits);
}

Instruction* Builder::DynamicSlice(Instruction* x, InstructionSpan starts, DimSpan sizes) {
  return Op(Opcode::kDynamicSlice, Shape(x->shape().type(), sizes), Join({x}, starts),
            DynamicSliceAttrs{ToDims(sizes)});
}

Instruction* Builder::DynamicUpdateSlice(Instruction* target, Instruction* update,
                                         InstructionSpan starts) {
  return Op(Opcode::kDynamicUpdateSlice, target->shape(), Join({target, update}, starts));
}

Instruction* Builder::Concatenate(InstructionSpan parts, int64_t dimension) {
  Dims dims = parts[0]->shape().dims();
  dims[dimension] = 0;
  for (const Instruction* part : parts) dims[dimension] += part->shape().dim(dimension);
  return Op(Opcode::kConcatenate, Shape(parts[0]->shape().type(), dims), parts,
            DimensionsAttrs{{dimension}});
}

Instruction* Builder::Copy(Instruction* x, MemorySpace to) {
  return Op(Opcode::kCopy, x->shape().WithSpace(to), {x});
}

Instruction* Builder::Reduce(Opcode combiner, Instruction* x, Instruction* init,
                             DimSpan dimensions) {
  const Shape& shape = x->shape();
  Computation* reducer = computation_->module().AddComputation(Spelling(combiner));
  Builder body(reducer, origin_);
  Instruction* lhs = body.Parameter(Shape::Scalar(shape.type()), "lhs");
  Instruction* rhs = body.Parameter(Shape::Scalar(shape.type()), "rhs");
  reducer->set_root(body.Binary(combiner, lhs, rhs));
  return Op(Opcode::kReduce,
            Shape(shape.type(), Permute(shape.dims(), OtherDims(shape.rank(), dimensions))),
            {x, init}, DimensionsAttrs{ToDims(dimensions)}, {reducer});
}

Instruction* Builder::Tuple(InstructionSpan elements) {
  std::vector<Shape> shapes;
  for (const Instruction* element : elements) shapes.push_back(element->shape());
  return Op(Opcode::kTuple, Shape::Tuple(std::move(shapes)), elements);
}

Instruction* Builder::GetTupleElement(Instruction* tuple, int64_t index) {
  return Op(Opcode::kGetTupleElement, tuple->shape().element(index), {tuple},
            TupleIndexAttrs{index});
}

Instruction* Builder::Part(Instruction* x, const ShapeIndex& index) {
  for (const int64_t i : index) x = x->Is(Opcode::kTuple) ? x->operand(i) : GetTupleElement(x, i);
  return x;
}

Instructions Builder::Leaves(Instruction* x) {
  Instructions leaves;
  for (const ShapeIndex& index : x->shape().LeafIndices()) leaves.push_back(Part(x, index));
  return leaves;
}

Instruction* Builder::Nest(const Shape& structure, InstructionSpan leaves) {
  if (!structure.is_tuple()) return leaves[0];
  Instructions elements;
  for (const Shape& element : structure.elements()) {
    elements.push_back(Nest(element, leaves));
    leaves.remove_prefix(element.leaf_count());
  }
  return Tuple(elements);
}

}  // namespace ferry
