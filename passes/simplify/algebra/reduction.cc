// Reductions of one array that involve dimensions of size 1.
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

// Each result is the reducer applied to the initial value and one element.
Instruction* ApplyReducerOnce(const Instruction& reduce, Builder& b) {
  const Instruction& combine = *reduce.callee()->root();
  if (!combine.Has(kCommutative) || reduce.callee()->instruction_count() != 3 ||
      combine.operand(0) == combine.operand(1)) {
    return nullptr;
  }
  return b.Binary(combine.opcode(), reduce.operand(0),
                  b.Broadcast(reduce.operand(1), reduce.shape().dims()));
}

Instruction* ReduceSqueezed(const Instruction& reduce, DimSpan kept, Builder& b) {
  Instruction* x = Squeeze(b, reduce.operand(0));
  Dims reduced;
  for (int64_t dim = 0; dim < kept.size(); ++dim) {
    if (Contains(reduce.dimensions(), kept[dim])) reduced.push_back(dim);
  }
  const Shape shape(reduce.shape().type(),
                    Permute(x->shape().dims(), OtherDims(x->shape().rank(), reduced)));
  Instruction* squeezed = b.Op(Opcode::kReduce, shape, {x, reduce.operand(1)},
                               DimensionsAttrs{reduced}, reduce.callees());
  return b.Reshape(squeezed, reduce.shape().dims());
}

}  // namespace

Instruction* SimplifyReduction(Instruction& x, Builder& b) {
  if (!x.Is(Opcode::kReduce)) return nullptr;
  const Shape& input = x.operand(0)->shape();
  const Dims kept = NonUnitDims(input.dims());
  if (kept.size() < input.rank()) return ReduceSqueezed(x, kept, b);
  return x.dimensions().empty() ? ApplyReducerOnce(x, b) : nullptr;
}

}  // namespace ferry
