// Operations that take or replace a part of an array.

#include "ferry/ir/integer_ops.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

Instruction* SliceOfSize(Instruction* x, DimSpan starts, DimSpan sizes, DimSpan strides,
                         Builder& b) {
  Dims limits;
  for (size_t i = 0; i < starts.size(); ++i) {
    limits.push_back(starts[i] + (sizes[i] - 1) * strides[i] + 1);
  }
  return b.Slice(x, starts, limits, strides);
}

Instruction* SliceOfSlice(const Instruction& outer, const Instruction& inner, Builder& b) {
  const auto& first = inner.attrs<SliceAttrs>();
  SliceAttrs both = outer.attrs<SliceAttrs>();
  for (size_t i = 0; i < both.starts.size(); ++i) {
    both.starts[i] = first.starts[i] + both.starts[i] * first.strides[i];
    both.strides[i] = outer.shape().dim(i) == 1 ? 1 : both.strides[i] * first.strides[i];
  }
  return SliceOfSize(inner.operand(0), both.starts, outer.shape().dims(), both.strides, b);
}

Instruction* SliceOfBroadcast(const Instruction& slice, const Instruction& broadcast, Builder& b) {
  const auto& range = slice.attrs<SliceAttrs>();
  const Dims& kept = broadcast.dimensions();
  Instruction* part = b.Slice(broadcast.operand(0), Permute(range.starts, kept),
                              Permute(range.limits, kept), Permute(range.strides, kept));
  return b.Broadcast(part, slice.shape().dims(), kept);
}

// If the slice lies within one part.
Instruction* SliceOfConcatenate(const Instruction& slice, const Instruction& whole, Builder& b) {
  const int64_t dim = whole.dimensions()[0];
  SliceAttrs range = slice.attrs<SliceAttrs>();
  for (Instruction* part : whole.operands()) {
    if (range.starts[dim] < 0) break;
    const int64_t size = part->shape().dim(dim);
    if (range.limits[dim] <= size) return b.Slice(part, range.starts, range.limits, range.strides);
    range.starts[dim] -= size;
    range.limits[dim] -= size;
  }
  return nullptr;
}

Instruction* SimplifySlice(const Instruction& slice, Builder& b) {
  Instruction* x = slice.operand(0);
  if (x->shape().dims() == slice.shape().dims()) return x;
  if (IsOnDevice(*x, Opcode::kSlice)) return SliceOfSlice(slice, *x, b);
  if (IsOnDevice(*x, Opcode::kBroadcast)) return SliceOfBroadcast(slice, *x, b);
  if (IsOnDevice(*x, Opcode::kConcatenate)) return SliceOfConcatenate(slice, *x, b);
  return nullptr;
}

// A start is known if it is a constant, or if clamping leaves it no choice.
Instruction* SimplifyDynamicSlice(const Instruction& slice, Builder& b) {
  Instruction* x = slice.operand(0);
  const Dims& sizes = slice.shape().dims();
  if (IsOnDevice(*x, Opcode::kBroadcast) && x->dimensions().empty()) {
    return b.Broadcast(x->operand(0), sizes);
  }
  Dims starts;
  for (int64_t dim = 0; dim < sizes.size(); ++dim) {
    const Instruction& start = *slice.operand(dim + 1);
    const int64_t highest = x->shape().dim(dim) - sizes[dim];
    if (highest != 0 && !start.Is(Opcode::kConstant)) return nullptr;
    starts.push_back(
        highest == 0 ? 0
                     : ClampStart(start.shape().type(), start.literal().GetInteger(0), highest));
  }
  return SliceOfSize(x, starts, sizes, Dims(sizes.size(), 1), b);
}

bool PadsNothing(const Instruction& pad) {
  const auto& padding = pad.attrs<PadAttrs>();
  const Dims zeros(padding.low.size(), 0);
  return padding.low == zeros && padding.high == zeros &&
         pad.shape().dims() == pad.operand(0)->shape().dims();
}

}  // namespace

Instruction* SimplifySlicing(Instruction& x, Builder& b) {
  switch (x.opcode()) {
    case Opcode::kSlice:
      return SimplifySlice(x, b);
    case Opcode::kDynamicSlice:
      return SimplifyDynamicSlice(x, b);
    case Opcode::kDynamicUpdateSlice:
      return x.operand(1)->shape().dims() == x.shape().dims() ? x.operand(1) : nullptr;
    case Opcode::kPad:
      return PadsNothing(x) ? x.operand(0) : nullptr;
    case Opcode::kConcatenate:
      return x.operand_count() == 1 ? x.operand(0) : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace ferry
