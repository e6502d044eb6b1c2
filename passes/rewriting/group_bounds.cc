#include "ferry/passes/rewriting/group_bounds.h"

#include <limits>

namespace ferry {
namespace {

using enum Opcode;

Instruction* Clamp(Builder& b, Instruction* x, int64_t most) {
  Instruction* positive = b.Binary(kMaximum, x, b.Splat(x->shape(), 0));
  return b.Binary(kMinimum, positive, b.Splat(x->shape(), static_cast<double>(most)));
}

}  // namespace

Instruction* ClampedSizes(Builder& b, Instruction* sizes, int64_t extent) {
  if (sizes->shape().type() == ElementType::kU64) sizes = Clamp(b, sizes, extent);
  return Clamp(b, b.Convert(sizes, ElementType::kS64), extent);
}

// Groups are few, so each sums those before it.
GroupBounds GroupBounds::Of(Builder& b, Instruction* sizes, int64_t extent) {
  sizes = ClampedSizes(b, sizes, extent);
  Instruction* repeated = RepeatBeforeGroups(b, sizes, sizes->shape().dims().back());
  const Shape& shape = repeated->shape();
  Instruction* term = b.Iota(shape, shape.rank() - 1);
  Instruction* is_earlier = b.Compare(Comparison::kLt, term, b.Iota(shape, shape.rank() - 2));
  Instruction* starts = Clamp(b, SumOverGroups(b, is_earlier, repeated), extent);
  return {starts, Clamp(b, b.Binary(kAdd, starts, sizes), extent)};
}

Instruction* SizesWithin(Builder& b, Instruction* sizes, int64_t extent, Instruction* start,
                         int64_t length) {
  const GroupBounds whole = GroupBounds::Of(b, sizes, extent);
  const Shape& shape = whole.ends->shape();
  Instruction* origin = b.Broadcast(b.Convert(start, shape.type()), shape.dims());
  const auto within = [&](Instruction* bound) {
    return Clamp(b, b.Binary(kSubtract, bound, origin), length);
  };
  Instruction* zeros = b.Splat(shape, 0);
  Instruction* is_first = b.Compare(Comparison::kEq, b.Iota(shape, shape.rank() - 1), zeros);
  const GroupBounds part = {b.Select(is_first, zeros, within(whole.starts)), within(whole.ends)};
  const bool is_narrow = length <= std::numeric_limits<int32_t>::max();
  return b.Convert(part.Lengths(b), is_narrow ? ElementType::kS32 : ElementType::kS64);
}

Instruction* RepeatBeforeGroups(Builder& b, Instruction* x, int64_t count) {
  const int64_t rank = x->shape().rank();
  Dims dims = x->shape().dims();
  dims.insert(dims.end() - 1, count);
  return b.Broadcast(x, dims, OtherDims(rank + 1, {rank - 1}));
}

Instruction* SumOverGroups(Builder& b, Instruction* mask, Instruction* x) {
  Instruction* terms = b.Select(mask, x, b.Splat(x->shape(), 0));
  return b.Reduce(kAdd, terms, b.Integer(0, ElementType::kS64), {x->shape().rank() - 1});
}

}  // namespace ferry
