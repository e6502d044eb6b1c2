// Operations that read or write at positions given by other arrays.

#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// One integer scalar for each dimension of operand 0, from operand `first` on.
absl::Status ExpectStarts(const Instruction& op, int64_t first) {
  FERRY_RETURN_IF_ERROR(ExpectLeastOperandCount(op, first));
  FERRY_RETURN_IF_ERROR(ExpectOperandCount(op, first + op.operand(0)->shape().rank()));
  for (int64_t i = first; i < op.operand_count(); ++i) {
    FERRY_RETURN_IF_ERROR(ExpectOperandType(op, i, kIntegerTypes));
    FERRY_RETURN_IF_ERROR(ExpectOperand(op, i, Shape::Scalar(op.operand(first)->shape().type())));
  }
  return absl::OkStatus();
}

// That a block of these sizes fits in operand 0.
absl::Status ExpectBlock(const Instruction& op, std::string_view subject, DimSpan sizes) {
  const Dims& bounds = op.operand(0)->shape().dims();
  FERRY_RETURN_IF_ERROR(ExpectLength(op, subject, sizes.size(), std::ssize(bounds)));
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] >= 0 && sizes[i] <= bounds[i]) continue;
    return Mismatch(op, subject, Text(sizes), Cat("sizes from 0 up to ", Text(bounds)));
  }
  return absl::OkStatus();
}

absl::Status CheckDynamicSlice(const Instruction& op) {
  const Dims& sizes = op.attrs<DynamicSliceAttrs>().sizes;
  FERRY_RETURN_IF_ERROR(ExpectStarts(op, 1));
  FERRY_RETURN_IF_ERROR(ExpectBlock(op, "dynamic_slice_sizes", sizes));
  return ExpectResult(op, Shape(op.operand(0)->shape().type(), sizes));
}

absl::Status CheckDynamicUpdateSlice(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectStarts(op, 2));
  const Shape& target = op.operand(0)->shape();
  const Dims& sizes = op.operand(1)->shape().dims();
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape(target.type(), sizes)));
  FERRY_RETURN_IF_ERROR(ExpectBlock(op, "the update's size", sizes));
  return ExpectResult(op, target);
}

struct NamedDims {
  std::string_view name;
  DimSpan dims;
};

// A gather and a scatter relate the same three arrays, under different names: the operand, the
// indices, and the windows that are read from or written to the operand.
struct Indexing {
  int64_t indices;  // Which operand they are.
  int64_t index_vector_dim;
  NamedDims window;            // Of the windows.
  NamedDims dropped;           // Of the operand: of size 1 in a window, and left out.
  NamedDims index_map;         // Of the operand: one for each part of an index vector.
  NamedDims operand_batching;  // Of the operand.
  NamedDims indices_batching;  // Of the indices.
};

absl::Status ExpectDisjoint(const Instruction& op, const NamedDims& a, const NamedDims& b) {
  for (const int64_t dim : a.dims) {
    if (!Contains(b.dims, dim)) continue;
    return Mismatch(op, a.name, Text(a.dims), Cat("no dimension that is in ", b.name));
  }
  return absl::OkStatus();
}

absl::Status CheckOperandDims(const Instruction& op, const Indexing& indexing) {
  const int64_t rank = op.operand(0)->shape().rank();
  const auto& [dropped_name, dropped] = indexing.dropped;
  FERRY_RETURN_IF_ERROR(ExpectSortedDimensions(op, dropped_name, dropped, rank));
  for (const NamedDims& list : {indexing.index_map, indexing.operand_batching}) {
    FERRY_RETURN_IF_ERROR(ExpectDimensions(op, list.name, list.dims, rank));
  }
  FERRY_RETURN_IF_ERROR(ExpectDisjoint(op, indexing.operand_batching, indexing.dropped));
  FERRY_RETURN_IF_ERROR(ExpectDisjoint(op, indexing.operand_batching, indexing.index_map));
  return ExpectLength(op, indexing.window.name, indexing.window.dims.size(),
                      rank - std::ssize(dropped) - std::ssize(indexing.operand_batching.dims));
}

absl::Status CheckIndices(const Instruction& op, const Indexing& indexing) {
  const Shape& indices = op.operand(indexing.indices)->shape();
  const int64_t vector_dim = indexing.index_vector_dim;
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, indexing.indices, kIntegerTypes));
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "index_vector_dim", vector_dim, 0, indices.rank()));
  FERRY_RETURN_IF_ERROR(ExpectLength(op, indexing.index_map.name, indexing.index_map.dims.size(),
                                     vector_dim < indices.rank() ? indices.dim(vector_dim) : 1));
  const auto& [name, batching] = indexing.indices_batching;
  FERRY_RETURN_IF_ERROR(ExpectDimensions(op, name, batching, indices.rank()));
  FERRY_RETURN_IF_ERROR(
      ExpectDisjoint(op, indexing.indices_batching, {"index_vector_dim", {&vector_dim, 1}}));
  const Dims found = Permute(indices.dims(), batching);
  const Dims expected = Permute(op.operand(0)->shape().dims(), indexing.operand_batching.dims);
  if (found == expected) return absl::OkStatus();
  return Mismatch(op, Cat("the size of ", name), Text(found),
                  Cat(Text(expected), " like ", indexing.operand_batching.name));
}

// The sizes of the indices, without the index vector.
Dims BatchSizes(const Instruction& op, const Indexing& indexing) {
  const Shape& indices = op.operand(indexing.indices)->shape();
  return Permute(indices.dims(), OtherDims(indices.rank(), {indexing.index_vector_dim}));
}

// The dimensions of the operand that a window keeps.
Dims KeptDims(const Instruction& op, const Indexing& indexing) {
  return OtherDims(op.operand(0)->shape().rank(),
                   Joined(indexing.dropped.dims, indexing.operand_batching.dims));
}

absl::Status CheckIndexing(const Instruction& op, const Indexing& indexing) {
  FERRY_RETURN_IF_ERROR(CheckOperandDims(op, indexing));
  FERRY_RETURN_IF_ERROR(CheckIndices(op, indexing));
  const auto& [name, window] = indexing.window;
  return ExpectSortedDimensions(op, name, window,
                                std::ssize(window) + std::ssize(BatchSizes(op, indexing)));
}

// The dimensions of all windows together.
Dims WindowsDims(const Instruction& op, const Indexing& indexing, DimSpan window_sizes) {
  Dims dims = BatchSizes(op, indexing);
  for (size_t i = 0; i < window_sizes.size(); ++i) {
    dims.insert(dims.begin() + indexing.window.dims[i], window_sizes[i]);
  }
  return dims;
}

absl::Status CheckGather(const Instruction& op) {
  const auto& attrs = op.attrs<GatherAttrs>();
  const Indexing indexing = {1,
                             attrs.index_vector_dim,
                             {"offset_dims", attrs.offset_dims},
                             {"collapsed_slice_dims", attrs.collapsed_slice_dims},
                             {"start_index_map", attrs.start_index_map},
                             {"operand_batching_dims", attrs.operand_batching_dims},
                             {"start_indices_batching_dims", attrs.start_indices_batching_dims}};
  FERRY_RETURN_IF_ERROR(CheckIndexing(op, indexing));
  FERRY_RETURN_IF_ERROR(ExpectBlock(op, "slice_sizes", attrs.slice_sizes));
  for (const int64_t dim : Joined(attrs.collapsed_slice_dims, attrs.operand_batching_dims)) {
    FERRY_RETURN_IF_ERROR(ExpectInRange(op, "the slice size of a collapsed or batching dimension",
                                        attrs.slice_sizes[dim], 0, 1));
  }
  const Dims window_sizes = Permute(attrs.slice_sizes, KeptDims(op, indexing));
  return ExpectResult(
      op, Shape(op.operand(0)->shape().type(), WindowsDims(op, indexing, window_sizes)));
}

// The operands are some targets, the indices, and an update for each target.
absl::Status CheckUpdates(const Instruction& op, const Indexing& indexing) {
  const int64_t count = indexing.indices;
  const Shape& update = op.operand(count + 1)->shape();
  const int64_t rank = std::ssize(indexing.window.dims) + std::ssize(BatchSizes(op, indexing));
  if (update.rank() != rank) return OperandMismatch(op, count + 1, Cat("rank ", rank));
  const Dims window_sizes = Permute(update.dims(), indexing.window.dims);
  const Dims bounds = Permute(op.operand(0)->shape().dims(), KeptDims(op, indexing));
  for (size_t i = 0; i < bounds.size(); ++i) {
    FERRY_RETURN_IF_ERROR(
        ExpectInRange(op, "an update window's size", window_sizes[i], 0, bounds[i]));
  }
  const Dims dims = WindowsDims(op, indexing, window_sizes);
  for (int64_t i = 0; i < count; ++i) {
    FERRY_RETURN_IF_ERROR(
        ExpectOperand(op, count + 1 + i, Shape(op.operand(i)->shape().type(), dims)));
  }
  return absl::OkStatus();
}

absl::Status CheckScatter(const Instruction& op) {
  const int64_t count = op.operand_count() / 2;
  FERRY_RETURN_IF_ERROR(ExpectLeastOperandCount(op, 3));
  FERRY_RETURN_IF_ERROR(ExpectOperandCount(op, 2 * count + 1));
  const auto& attrs = op.attrs<ScatterAttrs>();
  const Indexing indexing = {
      count,
      attrs.index_vector_dim,
      {"update_window_dims", attrs.update_window_dims},
      {"inserted_window_dims", attrs.inserted_window_dims},
      {"scatter_dims_to_operand_dims", attrs.scatter_dims_to_operand_dims},
      {"input_batching_dims", attrs.input_batching_dims},
      {"scatter_indices_batching_dims", attrs.scatter_indices_batching_dims}};
  FERRY_RETURN_IF_ERROR(ExpectSameDims(op, count));
  FERRY_RETURN_IF_ERROR(CheckIndexing(op, indexing));
  FERRY_RETURN_IF_ERROR(CheckUpdates(op, indexing));
  FERRY_RETURN_IF_ERROR(ExpectCombiner(op, 0, count));
  return ExpectResult(op, OneOrTuple(OperandShapes(op, 0, count)));
}

}  // namespace

std::vector<Rule> IndexingRules() {
  return {
      {Opcode::kDynamicSlice, CheckDynamicSlice},
      {Opcode::kDynamicUpdateSlice, CheckDynamicUpdateSlice},
      {Opcode::kGather, CheckGather},
      {Opcode::kScatter, CheckScatter, 1},
  };
}

}  // namespace ferry
