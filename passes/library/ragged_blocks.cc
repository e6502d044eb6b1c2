#include "ferry/passes/library/ragged_blocks.h"

#include <algorithm>

#include "ferry/passes/analysis/kernels/library_types.h"
#include "ferry/passes/rewriting/group_bounds.h"

namespace ferry {
namespace {

using enum Opcode;

// The blocks of `p` sets of rows that lie one after the other, each with groups of its own.
struct Blocks {
  Instruction* set = nullptr;    // [p, blocks]
  Instruction* group = nullptr;  // [p, blocks]; zero for a block that is left over.
  Instruction* used = nullptr;   // [p, blocks, height]
  Instruction* row = nullptr;    // [p, blocks, height]; past all sets where not used.
};

Blocks CutIntoBlocks(Builder& b, Instruction* sizes, int64_t rows) {
  const int64_t sets = sizes->shape().dim(0);
  const int64_t groups = sizes->shape().dim(1);
  const int64_t height = std::max<int64_t>(rows / groups, 1);
  const int64_t count = (rows + groups * (height - 1)) / height;
  const GroupBounds of_rows = GroupBounds::Of(b, sizes, rows);
  Instruction* padded = b.WithInteger(kAdd, of_rows.Lengths(b), height - 1);
  const GroupBounds of_blocks = GroupBounds::Of(b, b.WithInteger(kDivide, padded, height), count);

  const auto repeat = [&](Instruction* x) { return RepeatBeforeGroups(b, x, count); };
  Instruction* first_block = repeat(of_blocks.starts);
  Instruction* block = b.Iota(first_block->shape(), 1);
  Instruction* started = b.Compare(Comparison::kGe, block, first_block);
  Instruction* owns =
      b.Binary(kAnd, started, b.Compare(Comparison::kLt, block, repeat(of_blocks.ends)));
  Instruction* skipped = b.WithInteger(kMultiply, b.Binary(kSubtract, block, first_block), height);

  const Shape shape(ElementType::kS64, {sets, count, height});
  const auto of_owner = [&](Instruction* x) {
    return b.Broadcast(SumOverGroups(b, owns, x), shape.dims(), {0, 1});
  };
  Instruction* first_row = of_owner(b.Binary(kAdd, repeat(of_rows.starts), skipped));
  Instruction* row = b.Binary(kAdd, first_row, b.Iota(shape, 2));
  Instruction* used = b.Compare(Comparison::kLt, row, of_owner(repeat(of_rows.ends)));
  row = b.Binary(kAdd, row, b.WithInteger(kMultiply, b.Iota(shape, 0), rows));
  return {.set = b.Iota(shape.WithDims({sets, count}), 0),
          .group = SumOverGroups(b, owns, b.Iota(block->shape(), 2)),
          .used = used,
          .row = b.Select(used, row, b.Splat(shape, static_cast<double>(sets * rows)))};
}

// The dimensions of an array with a subarray of `x` for each of `indices` that index a subarray.
Dims SubarrayDims(const Shape& x, const Shape& indices) {
  return OtherDims(indices.rank() + x.rank() - 1, Sequence(indices.rank()));
}

// Zeros of `dims`, to whose subarrays at `indices` the `parts` are added, if those are in bounds.
Instruction* SumAt(Builder& b, DimSpan dims, Instruction* indices, Instruction* parts) {
  const Shape shape(parts->shape().type(), dims);
  Builder body(b.computation()->module().AddComputation("sum"), parts);
  Instruction* so_far = body.Parameter(Shape::Scalar(shape.type()));
  Instruction* next = body.Parameter(Shape::Scalar(shape.type()));
  body.computation()->set_root(
      body.Binary(shape.type() == ElementType::kPred ? kOr : kAdd, so_far, next));
  const ScatterAttrs attrs = {.update_window_dims = SubarrayDims(shape, indices->shape()),
                              .inserted_window_dims = {0},
                              .scatter_dims_to_operand_dims = {0},
                              .index_vector_dim = indices->shape().rank()};
  return b.Op(kScatter, shape, {b.Splat(shape, 0), indices, parts}, attrs, {body.computation()});
}

// Of two arrays [p, blocks, _, _], over the third dimension of `rhs`.
Instruction* MultiplyBlocks(const Instruction& like, Instruction* lhs, int64_t lhs_contracting,
                            Instruction* rhs) {
  const auto& attrs = like.attrs<RaggedDotAttrs>();
  Dims dims = Permute(lhs->shape().dims(), OtherDims(4, {lhs_contracting}));
  dims.push_back(rhs->shape().dim(3));
  return Builder(&like).Op(
      kDot, Shape(WidenedType(like.shape().type()), dims), {lhs, rhs},
      DotAttrs{{0, 1}, {lhs_contracting}, {0, 1}, {2}, attrs.lhs_precision, attrs.rhs_precision});
}

Instruction* AsRows(Builder& b, Instruction* x) {
  const int64_t width = x->shape().dims().back();
  return b.Reshape(x, {x->shape().element_count() / width, width});
}

}  // namespace

Instruction* TakeRows(Builder& b, Instruction* x, Instruction* indices) {
  const DimSpan subarray = DimSpan(x->shape().dims()).subspan(1);
  const GatherAttrs attrs = {.offset_dims = SubarrayDims(x->shape(), indices->shape()),
                             .collapsed_slice_dims = {0},
                             .start_index_map = {0},
                             .index_vector_dim = indices->shape().rank(),
                             .slice_sizes = Joined({1}, subarray)};
  return b.Op(kGather, Shape(x->shape().type(), Joined(indices->shape().dims(), subarray)),
              {x, indices}, attrs);
}

Instruction* RaggedRowsInBlocks(const Instruction& like, Instruction* lhs, Instruction* rhs,
                                Instruction* sizes) {
  Builder b(&like);
  const Dims& dims = rhs->shape().dims();
  const int64_t sharing = lhs->shape().dim(1);
  const int64_t rows = lhs->shape().dim(2);
  const Blocks blocks = CutIntoBlocks(b, b.Reshape(sizes, {dims[0] * sharing, dims[1]}), rows);
  Instruction* member = b.WithInteger(kDivide, blocks.set, sharing);
  Instruction* matrix = b.Binary(kAdd, b.WithInteger(kMultiply, member, dims[1]), blocks.group);
  Instruction* matrices =
      TakeRows(b, b.Reshape(rhs, {dims[0] * dims[1], dims[2], dims[3]}), matrix);
  Instruction* products =
      MultiplyBlocks(like, TakeRows(b, AsRows(b, lhs), blocks.row), 3, matrices);
  return SumAt(b, {dims[0] * sharing * rows, dims[3]}, blocks.row,
               b.Convert(products, like.shape().type()));
}

Instruction* RaggedContractionInBlocks(const Instruction& like, Instruction* lhs, Instruction* rhs,
                                       Instruction* sizes) {
  Builder b(&like);
  const Blocks blocks = CutIntoBlocks(b, sizes, lhs->shape().dim(1));
  // Both factors are masked, since zero times an infinity is not zero.
  const auto take = [&](Instruction* x) {
    Instruction* rows = TakeRows(b, AsRows(b, x), blocks.row);
    Instruction* used = b.Broadcast(blocks.used, rows->shape().dims(), {0, 1, 2});
    return b.Select(used, rows, b.Splat(rows->shape(), 0));
  };
  Instruction* left = take(lhs);
  Instruction* products = MultiplyBlocks(like, left, 2, take(rhs));
  Instruction* first = b.WithInteger(kMultiply, blocks.group, sizes->shape().dim(0));
  const Dims dims = {sizes->shape().element_count(), lhs->shape().dim(2), rhs->shape().dim(2)};
  return b.Convert(SumAt(b, dims, b.Binary(kAdd, first, blocks.set), products),
                   like.shape().type());
}

}  // namespace ferry
