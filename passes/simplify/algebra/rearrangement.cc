// Operations that only rearrange or repeat elements.
#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

// Where each of `dimensions` lies after a reshape, if none is split or merged.
std::optional<Dims> FollowReshape(DimSpan from, DimSpan to, DimSpan dimensions) {
  const Dims from_strides = RowMajorStrides(from);
  const Dims to_strides = RowMajorStrides(to);
  Dims moved;
  for (const int64_t dim : dimensions) {
    int64_t at = 0;
    while (at < to.size() && (to[at] != from[dim] || to_strides[at] != from_strides[dim])) ++at;
    if (at == to.size()) return std::nullopt;
    moved.push_back(at);
  }
  return moved;
}

bool IsRepetition(const Instruction& x) {
  return IsOnDevice(x, Opcode::kBroadcast) || IsOnDevice(x, Opcode::kIota);
}

// A broadcast or iota like `source` in `shape`, varying along `dimensions`.
Instruction* Repeat(const Instruction& source, const Shape& shape, DimSpan dimensions, Builder& b) {
  if (!std::ranges::is_sorted(dimensions)) return nullptr;
  if (source.Is(Opcode::kIota)) return b.Iota(shape, dimensions[0]);
  return b.Broadcast(source.operand(0), shape.dims(), dimensions);
}

Instruction* SimplifyReshape(Instruction& reshape, Builder& b) {
  Instruction* x = reshape.operand(0);
  const Dims& dims = reshape.shape().dims();
  if (x->shape().dims() == dims) return x;
  if (IsOnDevice(*x, Opcode::kReshape)) return b.Reshape(x->operand(0), dims);
  if (!IsRepetition(*x)) return nullptr;
  const std::optional<Dims> moved = FollowReshape(x->shape().dims(), dims, VaryingDims(*x));
  return moved.has_value() ? Repeat(*x, reshape.shape(), *moved, b) : nullptr;
}

Instruction* SimplifyBroadcast(Instruction& broadcast, Builder& b) {
  Instruction* x = broadcast.operand(0);
  const Shape& shape = broadcast.shape();
  const Dims& dimensions = broadcast.dimensions();
  if (!std::ranges::is_sorted(dimensions)) {
    Dims order = Sequence(x->shape().rank());
    std::ranges::sort(order, {}, [&](int64_t dim) { return dimensions[dim]; });
    return b.Broadcast(b.Transpose(x, order), shape.dims(), Permute(dimensions, order));
  }
  if (x->shape().element_count() == shape.element_count()) return b.Reshape(x, shape.dims());
  if (const Dims kept = NonUnitDims(x->shape().dims()); kept.size() < dimensions.size()) {
    return b.Broadcast(Squeeze(b, x), shape.dims(), Permute(dimensions, kept));
  }
  return IsRepetition(*x) ? Repeat(*x, shape, Permute(dimensions, VaryingDims(*x)), b) : nullptr;
}

// How far apart in its operand the elements of a transpose are: sizes and strides, major first.
using Runs = std::vector<std::pair<int64_t, int64_t>>;

// Whether `outer` puts every element back where it was before `inner`, with a reshape between them.
bool UndoesAcrossReshape(const Instruction& outer, const Instruction& inner) {
  const Dims strides = RowMajorStrides(inner.operand(0)->shape().dims());
  Runs runs;
  for (const int64_t dim : NonUnitDims(inner.shape().dims())) {
    const int64_t size = inner.shape().dim(dim);
    const int64_t stride = strides[inner.dimensions()[dim]];
    if (runs.empty() || runs.back().second != size * stride) runs.emplace_back(1, 0);
    runs.back() = {runs.back().first * size, stride};
  }
  const Dims& between = outer.operand(0)->shape().dims();
  std::vector<Runs> of_dims(between.size());  // Each minor first.
  for (int64_t dim = std::ssize(between) - 1; dim >= 0; --dim) {
    for (int64_t rest = between[dim]; rest > 1;) {
      auto& [size, stride] = runs.back();
      const int64_t taken = std::min(rest, size);
      if (rest % taken != 0 || size % taken != 0) return false;
      of_dims[dim].emplace_back(taken, stride);
      rest /= taken;
      stride *= taken;
      size /= taken;
      if (size == 1) runs.pop_back();
    }
  }
  int64_t expected = 1;
  for (const int64_t dim : std::views::reverse(outer.dimensions())) {
    for (const auto& [size, stride] : of_dims[dim]) {
      if (std::exchange(expected, expected * size) != stride) return false;
    }
  }
  return true;
}

Instruction* SimplifyTranspose(Instruction& transpose, Builder& b) {
  Instruction* x = transpose.operand(0);
  const Shape& shape = transpose.shape();
  const Dims& permutation = transpose.dimensions();
  if (std::ranges::is_sorted(Permute(permutation, NonUnitDims(shape.dims())))) {
    return b.Reshape(x, shape.dims());
  }
  if (IsOnDevice(*x, Opcode::kTranspose)) {
    return b.Transpose(x->operand(0), Permute(x->dimensions(), permutation));
  }
  if (IsOnDevice(*x, Opcode::kReshape) && IsOnDevice(*x->operand(0), Opcode::kTranspose) &&
      shape.element_count() > 0 && UndoesAcrossReshape(transpose, *x->operand(0))) {
    return b.Reshape(x->operand(0)->operand(0), shape.dims());
  }
  if (!IsRepetition(*x)) return nullptr;
  return Repeat(*x, shape, Permute(InversePermutation(permutation), VaryingDims(*x)), b);
}

Instruction* SimplifyReverse(const Instruction& reverse) {
  return Product(Permute(reverse.shape().dims(), reverse.dimensions())) == 1 ? reverse.operand(0)
                                                                             : nullptr;
}

// A copy that feeds a transfer is there to free its source early.
Instruction* SimplifyCopy(const Instruction& copy) {
  const bool staged = std::ranges::any_of(
      copy.users(), [](const Instruction* user) { return TransferDirection(*user).has_value(); });
  return staged ? nullptr : copy.operand(0);
}

Instruction* SimplifyConstant(const Instruction& constant, Builder& b) {
  if (constant.shape().element_count() == 1) return nullptr;
  const std::optional<Literal> scalar = SplatValue(constant);
  return scalar.has_value() ? b.Broadcast(b.Constant(*scalar), constant.shape().dims()) : nullptr;
}

}  // namespace

Dims NonUnitDims(DimSpan dims) {
  Dims kept;
  for (int64_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim] != 1) kept.push_back(dim);
  }
  return kept;
}

Instruction* Squeeze(Builder& b, Instruction* x) {
  const Dims& dims = x->shape().dims();
  return b.Reshape(x, Permute(dims, NonUnitDims(dims)));
}

Dims VaryingDims(const Instruction& x) {
  if (IsOnDevice(x, Opcode::kBroadcast)) return x.dimensions();
  if (IsOnDevice(x, Opcode::kIota)) return {x.attrs<IotaAttrs>().dimension};
  return Sequence(x.shape().rank());
}

Instruction* SimplifyRearrangement(Instruction& x, Builder& b) {
  switch (x.opcode()) {
    case Opcode::kReshape:
      return SimplifyReshape(x, b);
    case Opcode::kBroadcast:
      return SimplifyBroadcast(x, b);
    case Opcode::kTranspose:
      return SimplifyTranspose(x, b);
    case Opcode::kReverse:
      return SimplifyReverse(x);
    case Opcode::kCopy:
      return SimplifyCopy(x);
    case Opcode::kConstant:
      return SimplifyConstant(x, b);
    case Opcode::kIota:
      return x.shape().dim(x.attrs<IotaAttrs>().dimension) == 1 ? b.Splat(x.shape(), 0) : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace ferry
