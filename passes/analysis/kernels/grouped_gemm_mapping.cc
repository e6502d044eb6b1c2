#include "ferry/passes/analysis/kernels/grouped_gemm_mapping.h"

#include <algorithm>

#include "ferry/ir/ragged_dot.h"
#include "ferry/passes/analysis/kernels/blas_types.h"

namespace ferry {
namespace {

bool HasBlasTypes(const Instruction& op) {
  const ElementType factor = BlasFactorType(op);
  return op.operand(0)->shape().type() == factor && op.operand(1)->shape().type() == factor &&
         (op.shape().type() == factor || op.shape().type() == BlasSumType(op)) &&
         op.operand(2)->shape().type() == ElementType::kS32;
}

bool HasLibraryForm(const Instruction& op, const RaggedDims& dims) {
  const auto& attrs = op.attrs<RaggedDotAttrs>();
  const size_t before = dims.kind == RaggedKind::kRows ? 1 : 0;
  return dims.kind != RaggedKind::kBatch && attrs.lhs_batch.size() == 1 &&
         attrs.lhs_contracting.size() == 1 && dims.before.size() == before &&
         dims.lhs_free.size() == before + 1 && dims.rhs_free.size() == 1 &&
         op.operand(2)->shape().rank() == before + 2;
}

std::optional<GemmMatrix> MatrixOf(const Shape& shape, int64_t rows, int64_t columns,
                                   int64_t outer) {
  const Dims strides = RowMajorStrides(shape.dims());
  const bool transposed = columns > rows;
  const int64_t leading = strides[std::min(rows, columns)];
  if (strides[std::max(rows, columns)] != 1 ||
      std::max({leading, shape.dim(rows), shape.dim(columns)}) > kMaxBlasInteger) {
    return std::nullopt;
  }
  return GemmMatrix{.transposed = transposed, .leading = leading, .outer_stride = strides[outer]};
}

}  // namespace

// The result is row-major, so C is its transpose: rhs' lhs'.
std::optional<GroupedGemmDescriptor> GroupedGemmOf(const Instruction& op) {
  const RaggedDims dims = RaggedDims::Of(op);
  if (!HasLibraryForm(op, dims) || !HasBlasTypes(op)) return std::nullopt;
  const auto& attrs = op.attrs<RaggedDotAttrs>();
  const Shape& lhs = op.operand(0)->shape();
  const Shape& rhs = op.operand(1)->shape();
  const auto a = MatrixOf(rhs, dims.rhs_free[0], attrs.rhs_contracting[0], attrs.rhs_batch[0]);
  const auto b = MatrixOf(lhs, attrs.lhs_contracting[0], dims.lhs_free.back(), attrs.lhs_batch[0]);
  if (!a || !b) return std::nullopt;

  const bool exact = std::max(attrs.lhs_precision, attrs.rhs_precision) == Precision::kHighest;
  GroupedGemmDescriptor grouped = {
      .whole = {.input_type = lhs.type(),
                .output_type = op.shape().type(),
                .m = op.shape().dim(3),
                .n = op.shape().dim(2),
                .k = lhs.dim(attrs.lhs_contracting[0]),
                .outer = lhs.dim(attrs.lhs_batch[0]),
                .a = *a,
                .b = *b,
                .c = {.leading = op.shape().dim(3)},
                .allow_tf32 = lhs.type() == ElementType::kF32 && !exact},
      .groups = op.operand(2)->shape().dims().back()};
  GemmDescriptor& whole = grouped.whole;
  const Dims result_strides = RowMajorStrides(op.shape().dims());
  if (dims.kind == RaggedKind::kRows) {
    grouped.group_stride = RowMajorStrides(rhs.dims())[attrs.rhs_group[0]];
    whole.batch = lhs.dim(dims.before[0]);
    whole.b.batch_stride = RowMajorStrides(lhs.dims())[dims.before[0]];
    whole.c.outer_stride = result_strides[0];
    whole.c.batch_stride = result_strides[1];
  } else {
    grouped.cut = GroupedGemmDescriptor::Cut::kDepth;
    grouped.group_stride = result_strides[0];
    whole.c.outer_stride = result_strides[1];
  }
  return grouped;
}

}  // namespace ferry
