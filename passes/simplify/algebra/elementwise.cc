// Moves elementwise operations to the smallest shape that holds all their distinct results.
#include <algorithm>

#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

// `x`, which varies only along some of `kept`, on those dimensions alone.
Instruction* Restrict(Instruction* x, DimSpan kept, Builder& b) {
  const Shape shape(x->shape().type(), Permute(x->shape().dims(), kept));
  if (shape.element_count() == x->shape().element_count()) return b.Reshape(x, shape.dims());
  Dims positions;
  for (const int64_t dim : VaryingDims(*x)) {
    positions.push_back(std::ranges::find(kept, dim) - kept.begin());
  }
  return x->Is(Opcode::kIota) ? b.Iota(shape, positions[0])
                              : b.Broadcast(x->operand(0), shape.dims(), positions);
}

}  // namespace

Instruction* ShrinkElementwise(Instruction& x, Builder& b) {
  if (!x.Has(kElementwise)) return nullptr;
  const Dims& dims = x.shape().dims();
  Dims kept;
  for (const int64_t dim : NonUnitDims(dims)) {
    const auto varies = [&](const Instruction* input) {
      return Contains(VaryingDims(*input), dim);
    };
    if (std::ranges::any_of(x.operands(), varies)) kept.push_back(dim);
  }
  if (kept.size() == dims.size()) return nullptr;
  const Shape shape(x.shape().type(), Permute(dims, kept));
  // Unpacking 4-bit values repeats each byte twice and then widens it. Widening first would make an
  // array that is larger than the repeated one.
  const bool repeats = shape.element_count() < x.shape().element_count();
  if (x.Is(Opcode::kConvert) && repeats && shape.byte_size() > x.operand(0)->shape().byte_size()) {
    return nullptr;
  }
  Instructions operands;
  for (Instruction* operand : x.operands()) operands.push_back(Restrict(operand, kept, b));
  return b.Broadcast(b.Op(x.opcode(), shape, operands, x.attributes()), dims, kept);
}

}  // namespace ferry
