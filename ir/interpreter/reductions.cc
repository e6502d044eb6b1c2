#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {
namespace {

// Longer runs are first combined pairwise, which keeps a float sum's error logarithmic.
constexpr int64_t kLongestFold = 32;

Literals Concat(Literals first, LiteralSpan second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Literals FillEach(LiteralSpan scalars, DimSpan dims) {
  Literals filled;
  for (const Literal& scalar : scalars) filled.push_back(Fill(scalar, dims));
  return filled;
}

// `matrices` have `rows` rows of `width`. Combines rows 2i and 2i + 1 into row i, and keeps an odd
// last row last.
Literals CombineRowPairs(const Literals& matrices, int64_t rows, int64_t width,
                         const Computation& reducer, MapFunction map) {
  const auto every_other_row = [&](int64_t first, int64_t count) {
    return TakeEach(matrices, StridedGrid({count, width}, {2 * width, 1}, first * width));
  };
  Literals combined =
      map(reducer, Concat(every_other_row(0, rows / 2), every_other_row(1, rows / 2)));
  if (rows % 2 == 0) return combined;
  Literals result = every_other_row(0, rows / 2 + 1);
  for (size_t i = 0; i < result.size(); ++i) {
    Put(result[i], Progression(rows / 2 * width), combined[i]);
  }
  return result;
}

}  // namespace

Dims WindowSizes(const Window& window) {
  Dims sizes;
  for (const WindowDimension& dimension : window) sizes.push_back(dimension.size);
  return sizes;
}

Positions WindowTaps(const Window& window, DimSpan input, DimSpan output, int64_t tap) {
  const Dims at = Coordinates(tap, WindowSizes(window));
  const Dims strides = RowMajorStrides(input);
  std::vector<Positions> axes;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowDimension& dim = window[i];
    const int64_t offset = dim.reversed ? dim.size - 1 - at[i] : at[i];
    axes.push_back(DilatedAxis(output[i], offset * dim.window_dilation - dim.pad_low, dim.stride,
                               input[i], dim.base_dilation, strides[i]));
  }
  return Grid(axes);
}

Literals Reduce(const Instruction& op, LiteralSpan operands, MapFunction map) {
  const size_t count = operands.size() / 2;
  const Shape& input = operands[0].shape();
  const Dims kept = OtherDims(input.rank(), op.dimensions());
  const Dims reduced = OtherDims(input.rank(), kept);
  const Dims dims = Permute(input.dims(), kept);
  const int64_t width = Product(dims);
  int64_t rows = Product(Permute(input.dims(), reduced));

  Literals matrices;
  for (const Literal& x : operands.first(count)) {
    matrices.push_back(Transpose(x, Joined(reduced, kept)));
  }
  for (; rows > kLongestFold; rows -= rows / 2) {
    matrices = CombineRowPairs(matrices, rows, width, *op.callee(), map);
  }
  Literals results = FillEach(operands.subspan(count), {width});
  for (int64_t row = 0; row < rows; ++row) {
    results =
        map(*op.callee(), Concat(results, TakeEach(matrices, Progression(width, row * width))));
  }
  for (Literal& result : results) result = Reshape(result, dims);
  return results;
}

Literals ReduceWindow(const Instruction& op, LiteralSpan operands, MapFunction map) {
  const Window& window = op.attrs<WindowAttrs>().window;
  const size_t count = operands.size() / 2;
  const Dims dims = op.shape().Leaves()[0].dims();
  Literals results = FillEach(operands.subspan(count), dims);
  for (int64_t tap = 0; tap < Product(WindowSizes(window)); ++tap) {
    const Positions from = WindowTaps(window, operands[0].shape().dims(), dims, tap);
    Positions to = from;
    for (int64_t i = 0; i < to.size(); ++i) to[i] = from[i] == kNowhere ? kNowhere : i;
    CombineAt(results, to, TakeEach(operands.first(count), from), *op.callee(), map);
  }
  return results;
}

Literals SelectAndScatter(const Instruction& op, LiteralSpan operands, MapFunction map) {
  const Window& window = op.attrs<WindowAttrs>().window;
  const Literal& input = operands[0];
  const Literal& source = operands[1];
  Positions selected(source.shape().element_count(), kNowhere);
  for (int64_t tap = 0; tap < Product(WindowSizes(window)); ++tap) {
    const Positions rivals = WindowTaps(window, input.shape().dims(), source.shape().dims(), tap);
    const Literal keep = map(*op.callee(0), {Take(input, selected), Take(input, rivals)})[0];
    for (int64_t i = 0; i < selected.size(); ++i) {
      if (rivals[i] != kNowhere && (selected[i] == kNowhere || keep.GetBits(i) == 0)) {
        selected[i] = rivals[i];
      }
    }
  }
  Literals results = {Fill(operands[2], input.shape().dims())};
  CombineAt(results, selected, {source}, *op.callee(1), map);
  return results;
}

}  // namespace ferry::interpreter
