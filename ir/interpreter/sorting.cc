#include <algorithm>

#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {
namespace {

using PositionOrder = absl::FunctionRef<bool(int64_t, int64_t)>;

// Sorts each run of `length` positions stably.
void SortRuns(Positions& positions, int64_t length, PositionOrder less) {
  for (auto run = positions.begin(); run != positions.end(); run += length) {
    std::stable_sort(run, run + length, less);
  }
}

}  // namespace

std::vector<uint64_t> TotalOrderKeys(const Literal& x) {
  const ElementType type = x.shape().type();
  const uint64_t sign = uint64_t{1} << (8 * ByteWidth(type) - 1);
  std::vector<uint64_t> keys(x.shape().element_count());
  for (int64_t i = 0; i < keys.size(); ++i) {
    const uint64_t bits = x.GetBits(i);
    if (IsFloat(type) && (bits & sign) != 0) {
      keys[i] = ~bits & (sign - 1);
    } else {
      keys[i] = IsFloat(type) || IsSigned(type) ? bits ^ sign : bits;
    }
  }
  return keys;
}

Literals Sort(const Instruction& op, LiteralSpan operands, MapFunction map) {
  const Dims& dims = operands[0].shape().dims();
  const int64_t dimension = op.attrs<SortAttrs>().dimension;
  const Dims order = Join(OtherDims(std::ssize(dims), {dimension}), {dimension});
  const Positions rows = StridedGrid(Permute(dims, order), Permute(RowMajorStrides(dims), order));
  Positions sorted = rows;
  SortRuns(sorted, dims[dimension], [&](int64_t a, int64_t b) {
    Literals arguments;
    for (const Literal& operand : operands) {
      arguments.push_back(Take(operand, {a}));
      arguments.push_back(Take(operand, {b}));
    }
    return map(*op.callee(), arguments)[0].GetBits(0) != 0;
  });
  Literals results(operands.begin(), operands.end());
  for (Literal& result : results) Put(result, rows, Take(result, sorted));
  return results;
}

Literals TopK(const Instruction& op, LiteralSpan operands) {
  const auto& attrs = op.attrs<TopKAttrs>();
  const int64_t length = operands[0].shape().dims().back();
  const std::vector<uint64_t> keys = TotalOrderKeys(operands[0]);
  Positions sorted = Progression(std::ssize(keys));
  SortRuns(sorted, length, [&](int64_t a, int64_t b) {
    return attrs.largest ? keys[a] > keys[b] : keys[a] < keys[b];
  });
  Positions best;
  std::vector<uint64_t> indices;
  for (int64_t i = 0; i < sorted.size(); ++i) {
    if (i % length >= attrs.k) continue;
    best.push_back(sorted[i]);
    indices.push_back(sorted[i] % length);
  }
  const Shape& shape = op.shape().element(1);
  return {Take(operands[0], best, shape.dims()), Narrow(indices, shape)};
}

}  // namespace ferry::interpreter
