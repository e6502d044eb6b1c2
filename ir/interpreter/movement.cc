#include <algorithm>

#include "ferry/ir/integer_ops.h"
#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {
namespace {

Dims MajorToMinor(const Shape& shape) {
  Dims order = shape.MinorToMajor();
  std::ranges::reverse(order);
  return order;
}

// The block of `sizes` in `array` at `starts`, once they are clamped.
Positions DynamicBlock(const Shape& array, DimSpan sizes, LiteralSpan starts) {
  const Dims strides = RowMajorStrides(array.dims());
  int64_t offset = 0;
  for (int64_t dim = 0; dim < array.rank(); ++dim) {
    offset += strides[dim] * ClampStart(starts[dim].shape().type(), starts[dim].GetInteger(0),
                                        array.dim(dim) - sizes[dim]);
  }
  return StridedGrid(sizes, strides, offset);
}

}  // namespace

Literal Iota(const Instruction& op, LiteralSpan /*operands*/) {
  const Dims& dims = op.shape().dims();
  Dims strides(dims.size(), 0);
  strides[op.attrs<IotaAttrs>().dimension] = 1;
  const Positions counts = StridedGrid(dims, strides);
  const std::vector<uint64_t> values(counts.begin(), counts.end());
  return Convert(Narrow(values, Shape(ElementType::kS64, dims)), op.shape().type());
}

Literal Bitcast(const Instruction& op, LiteralSpan operands) {
  const Literal in_memory = Transpose(operands[0], MajorToMinor(op.operand(0)->shape()));
  const Dims order = MajorToMinor(op.shape());
  const Shape stored(op.shape().type(), Permute(op.shape().dims(), order));
  return Transpose(in_memory.Reinterpret(stored), InversePermutation(order));
}

Literal Broadcast(const Instruction& op, LiteralSpan operands) {
  const Dims& from = operands[0].shape().dims();
  const Dims from_strides = RowMajorStrides(from);
  Dims strides(op.shape().rank(), 0);
  for (size_t i = 0; i < from.size(); ++i) strides[op.dimensions()[i]] = from_strides[i];
  return Take(operands[0], StridedGrid(op.shape().dims(), strides), op.shape().dims());
}

Literal Reverse(const Instruction& op, LiteralSpan operands) {
  const Dims& dims = op.shape().dims();
  const Dims strides = RowMajorStrides(dims);
  std::vector<Positions> axes(dims.size());
  for (int64_t i = 0; i < dims.size(); ++i) {
    axes[i] = Progression(dims[i], 0, strides[i]);
    if (Contains(op.dimensions(), i)) std::ranges::reverse(axes[i]);
  }
  return Take(operands[0], Grid(axes), dims);
}

Literal Concatenate(const Instruction& op, LiteralSpan operands) {
  Literal result(op.shape());
  const Dims strides = RowMajorStrides(op.shape().dims());
  const int64_t dimension = op.dimensions()[0];
  int64_t offset = 0;
  for (const Literal& part : operands) {
    Put(result, StridedGrid(part.shape().dims(), strides, offset), part);
    offset += part.shape().dim(dimension) * strides[dimension];
  }
  return result;
}

Literal Slice(const Instruction& op, LiteralSpan operands) {
  const auto& slice = op.attrs<SliceAttrs>();
  const Dims& dims = op.shape().dims();
  const Dims& from = operands[0].shape().dims();
  const Dims strides = RowMajorStrides(from);
  std::vector<Positions> axes(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    axes[i] = DilatedAxis(dims[i], slice.starts[i], slice.strides[i], from[i], 1, strides[i]);
  }
  return Take(operands[0], Grid(axes), dims);
}

Literal Pad(const Instruction& op, LiteralSpan operands) {
  const auto& pad = op.attrs<PadAttrs>();
  const Dims& dims = op.shape().dims();
  Literal result = Fill(operands[1], dims);
  if (operands[0].bytes().empty()) return result;
  const Dims strides = RowMajorStrides(dims);
  std::vector<Positions> axes(dims.size());
  for (int64_t i = 0; i < dims.size(); ++i) {
    axes[i] = DilatedAxis(operands[0].shape().dim(i), pad.low[i], pad.interior[i] + 1, dims[i], 1,
                          strides[i]);
  }
  Put(result, Grid(axes), operands[0]);
  return result;
}

Literal DynamicSlice(const Instruction& op, LiteralSpan operands) {
  const Dims& sizes = op.shape().dims();
  return Take(operands[0], DynamicBlock(operands[0].shape(), sizes, operands.subspan(1)), sizes);
}

Literal DynamicUpdateSlice(const Instruction& op, LiteralSpan operands) {
  Literal result = operands[0];
  Put(result, DynamicBlock(op.shape(), operands[1].shape().dims(), operands.subspan(2)),
      operands[1]);
  return result;
}

}  // namespace ferry::interpreter
