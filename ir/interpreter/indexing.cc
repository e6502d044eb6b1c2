// Gather and scatter, which both pair each vector of an index array with a block of their operand.
#include "ferry/ir/integer_ops.h"
#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {
namespace {

struct BlockIndexing {
  DimSpan block_sizes;
  DimSpan indexed_dims;  // The operand dimension that each component of a vector starts.
  DimSpan operand_batch_dims;
  DimSpan indices_batch_dims;
  int64_t vector_dim;
  bool clamp;  // Else a block that sticks out of the operand is nowhere as a whole.
};

// The positions of all blocks, one after the other.
Positions BlockPositions(const Shape& operand, const Literal& indices, const BlockIndexing& by) {
  const Dims outer = OtherDims(indices.shape().rank(), {by.vector_dim});
  const bool has_vector_dim = by.vector_dim < indices.shape().rank();
  const Literal vectors =
      has_vector_dim ? Transpose(indices, Joined(outer, {by.vector_dim})) : indices;
  const Dims outer_sizes = Permute(indices.shape().dims(), outer);
  const Dims strides = RowMajorStrides(operand.dims());

  Dims batch_strides(indices.shape().rank(), 0);
  for (size_t i = 0; i < by.indices_batch_dims.size(); ++i) {
    batch_strides[by.indices_batch_dims[i]] = strides[by.operand_batch_dims[i]];
  }
  Positions starts = StridedGrid(outer_sizes, Permute(batch_strides, outer));
  int64_t component = 0;
  for (int64_t& start : starts) {
    bool inside = true;
    for (const int64_t dim : by.indexed_dims) {
      const int64_t index = vectors.GetInteger(component++);
      const int64_t clamped =
          ClampStart(indices.shape().type(), index, operand.dim(dim) - by.block_sizes[dim]);
      inside = inside && clamped == index;
      start += clamped * strides[dim];
    }
    if (operand.element_count() == 0 || !(inside || by.clamp)) start = kNowhere;
  }
  return Grid({starts, StridedGrid(by.block_sizes, strides)});
}

// The order of an array's dimensions that puts `block_dims` last.
Dims BlocksLast(const Shape& shape, DimSpan block_dims) {
  return Joined(OtherDims(shape.rank(), block_dims), block_dims);
}

}  // namespace

Literal Gather(const Instruction& op, LiteralSpan operands) {
  const auto& gather = op.attrs<GatherAttrs>();
  const Positions positions =
      BlockPositions(operands[0].shape(), operands[1],
                     {gather.slice_sizes, gather.start_index_map, gather.operand_batching_dims,
                      gather.start_indices_batching_dims, gather.index_vector_dim, /*clamp=*/true});
  const Dims order = BlocksLast(op.shape(), gather.offset_dims);
  return Transpose(Take(operands[0], positions, Permute(op.shape().dims(), order)),
                   InversePermutation(order));
}

Literals Scatter(const Instruction& op, LiteralSpan operands, MapFunction map) {
  const auto& scatter = op.attrs<ScatterAttrs>();
  const auto count = std::ssize(operands) / 2;
  const Shape& target = operands[0].shape();
  const Shape& update = operands.back().shape();
  Literals results(operands.begin(), operands.begin() + count);
  if (update.element_count() == 0) return results;

  Dims block_sizes(target.rank(), 1);
  const Dims window_dims =
      OtherDims(target.rank(), Joined(scatter.inserted_window_dims, scatter.input_batching_dims));
  for (size_t i = 0; i < window_dims.size(); ++i) {
    block_sizes[window_dims[i]] = update.dim(scatter.update_window_dims[i]);
  }
  const Positions positions = BlockPositions(
      target, operands[count],
      {block_sizes, scatter.scatter_dims_to_operand_dims, scatter.input_batching_dims,
       scatter.scatter_indices_batching_dims, scatter.index_vector_dim, /*clamp=*/false});

  Literals updates;
  for (const Literal& it : operands.subspan(count + 1)) {
    updates.push_back(Transpose(it, BlocksLast(update, scatter.update_window_dims)));
  }
  CombineAt(results, positions, updates, *op.callee(), map);
  return results;
}

void CombineAt(Literals& targets, const Positions& positions, LiteralSpan updates,
               const Computation& combiner, MapFunction map) {
  // Round k holds the k-th update of each position, so a round's updates are independent.
  struct Round {
    Positions to;
    Positions from;
  };
  std::vector<Round> rounds;
  std::vector<int64_t> updates_so_far(targets[0].shape().element_count());
  for (int64_t i = 0; i < positions.size(); ++i) {
    if (positions[i] == kNowhere) continue;
    const int64_t round = updates_so_far[positions[i]]++;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].to.push_back(positions[i]);
    rounds[round].from.push_back(i);
  }
  for (const Round& round : rounds) {
    Literals arguments = TakeEach(targets, round.to);
    for (const Literal& update : updates) arguments.push_back(Take(update, round.from));
    const Literals combined = map(combiner, arguments);
    for (size_t i = 0; i < targets.size(); ++i) Put(targets[i], round.to, combined[i]);
  }
}

}  // namespace ferry::interpreter
