#include "ferry/passes/expand/expand_topk.h"

#include "ferry/passes/expand/expansion.h"
#include "ferry/passes/rewriting/formula.h"

namespace ferry {
namespace {

// The length of a piece, which one block of a GPU sorts in its shared memory.
constexpr int64_t kPiece = 1024;

// Orders pairs of a value and its index. Equal values keep their order.
Computation* Comparator(const Instruction& topk) {
  Computation* comparator = topk.module().AddComputation("topk_order");
  Builder builder(comparator, &topk);
  const auto parameter = [&](int64_t result) {
    return Term(builder, builder.Parameter(Shape::Scalar(topk.shape().element(result).type())));
  };
  const Term x = parameter(0);
  const Term y = parameter(0);
  const Term x_index = parameter(1);
  const Term y_index = parameter(1);
  const bool total_order = IsFloat(x.value()->shape().type());
  const Comparison better = topk.attrs<TopKAttrs>().largest ? Comparison::kGt : Comparison::kLt;
  const Term tie = x.Compare(Comparison::kEq, y, total_order);
  const Term earlier = x_index < y_index;
  comparator->set_root(Select(tie, earlier, x.Compare(better, y, total_order)).value());
  return comparator;
}

// The first `k` of each row of `pair`, values and indices, once sorted.
Instructions Best(Builder& builder, const Instructions& pair, int64_t k, Computation* comparator) {
  const Dims& dims = pair[0]->shape().dims();
  const int64_t last = std::ssize(dims) - 1;
  Instructions sorted = builder.Leaves(
      builder.Op(Opcode::kSort, VariadicShape(pair, dims), pair, SortAttrs{last}, {comparator}));
  for (Instruction*& array : sorted) array = builder.SliceInDim(array, last, 0, k);
  return sorted;
}

// Of matrices: the best `k` of each whole piece of a row, followed by the rest of the row.
Instructions ThinOut(Builder& builder, const Instructions& pair, int64_t k,
                     Computation* comparator) {
  const int64_t rows = pair[0]->shape().dim(0);
  const int64_t length = pair[0]->shape().dim(1);
  const int64_t pieces = length / kPiece;
  Instructions split;
  for (Instruction* array : pair) {
    split.push_back(
        builder.Reshape(builder.SliceInDim(array, 1, 0, pieces * kPiece), {rows * pieces, kPiece}));
  }
  Instructions best = Best(builder, split, k, comparator);
  for (size_t i = 0; i < best.size(); ++i) {
    best[i] = builder.Reshape(best[i], {rows, pieces * k});
    if (length == pieces * kPiece) continue;
    best[i] =
        builder.Concatenate({best[i], builder.SliceInDim(pair[i], 1, pieces * kPiece, length)}, 1);
  }
  return best;
}

Instruction* Expand(Builder& builder, Instruction& op) {
  if (!op.Is(Opcode::kTopK)) return nullptr;
  const int64_t k = op.attrs<TopKAttrs>().k;
  const DimSpan dims = op.operand(0)->shape().dims();
  const Dims matrix = {Product(dims.first(dims.size() - 1)), dims.back()};
  Computation* comparator = Comparator(op);
  Instructions pair = {builder.Reshape(op.operand(0), matrix),
                       builder.Iota(op.shape().element(1).WithDims(matrix), 1)};
  while (pair[0]->shape().dim(1) >= 2 * kPiece && k <= kPiece / 4) {
    pair = ThinOut(builder, pair, k, comparator);
  }
  pair = Best(builder, pair, k, comparator);
  for (Instruction*& array : pair) array = builder.Reshape(array, op.shape().element(0).dims());
  return builder.Tuple(pair);
}

}  // namespace

absl::StatusOr<bool> ExpandTopK(Module& module) { return ExpandEach(module, Expand); }

}  // namespace ferry
