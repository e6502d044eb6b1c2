#include "ferry/passes/placement/rearrangement.h"

#include <algorithm>

#include "ferry/passes/placement/roles.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

// Keeps the long ones of `dimensions`, and numbers them among the long dimensions.
Dims AmongLong(const Shape& shape, DimSpan dimensions) {
  const Dims all = LongDimensions(shape);
  Dims kept;
  for (const int64_t dim : dimensions) {
    if (shape.dim(dim) != 1) kept.push_back(std::ranges::find(all, dim) - all.begin());
  }
  return kept;
}

Dims LongSizes(const Shape& shape) { return Permute(shape.dims(), LongDimensions(shape)); }

}  // namespace

Dims LongDimensions(const Shape& shape) { return NonUnitDims(shape.dims()); }

std::optional<Dims> LongDimensionOrder(const Instruction& instruction) {
  if (!instruction.Has(kMovesData) || instruction.operand_count() != 1) return std::nullopt;
  const Shape& from = instruction.operand(0)->shape();
  const Shape& to = instruction.shape();
  const Dims sizes = LongSizes(from);
  if (!to.is_array() || to.type() != from.type() || LongSizes(to).size() != sizes.size()) {
    return std::nullopt;
  }
  Dims order;
  if (instruction.Is(Opcode::kTranspose)) {
    order = AmongLong(from, instruction.dimensions());
  } else if (instruction.Is(Opcode::kBitcast)) {
    order = Permute(AmongLong(from, from.MinorToMajor()),
                    InversePermutation(AmongLong(to, to.MinorToMajor())));
  } else if (instruction.Is(Opcode::kCopy) || IsReshapeLike(instruction)) {
    order = Sequence(std::ssize(sizes));
  } else {
    return std::nullopt;
  }
  if (Permute(sizes, order) != LongSizes(to)) return std::nullopt;
  return order;
}

Instruction* Rearrange(Builder& builder, Instruction* value, DimSpan long_dimensions, DimSpan order,
                       const Shape& wanted) {
  if (!std::ranges::is_sorted(order)) {
    value = builder.Reshape(value, Permute(value->shape().dims(), long_dimensions));
    value = builder.Transpose(value, order);
  }
  value = builder.Reshape(value, wanted.dims());
  return value->shape() == wanted ? value : builder.Op(Opcode::kCopy, wanted, {value});
}

}  // namespace ferry
