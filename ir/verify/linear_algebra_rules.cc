#include "ferry/ir/limits.h"
#include "ferry/ir/ragged_dot.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// A product may take and give any types, as long as it drops no imaginary parts.
absl::Status ExpectProduct(const Instruction& op, DimSpan dims) {
  if (!op.shape().is_array()) return ResultMismatch(op, "an array");
  for (const Instruction* operand : op.operands()) {
    if (IsComplex(operand->shape().type()) && !IsComplex(op.shape().type())) {
      return ResultMismatch(op, kComplexTypes.description);
    }
  }
  return ExpectResult(op, Shape(op.shape().type(), dims));
}

absl::Status ExpectPaired(const Instruction& op, std::string_view kind, DimSpan lhs, DimSpan rhs) {
  const Dims expected = Permute(op.operand(0)->shape().dims(), lhs);
  const Dims found = Permute(op.operand(1)->shape().dims(), rhs);
  if (found == expected) return absl::OkStatus();
  return Mismatch(op, Cat("the size of rhs_", kind, "_dims"), Text(found),
                  Cat(Text(expected), " like lhs_", kind, "_dims"));
}

absl::Status CheckDot(const Instruction& op) {
  const Shape& lhs = op.operand(0)->shape();
  const Shape& rhs = op.operand(1)->shape();
  const auto& attrs = op.attrs<DotAttrs>();
  const Dims lhs_bound = Joined(attrs.lhs_batch, attrs.lhs_contracting);
  const Dims rhs_bound = Joined(attrs.rhs_batch, attrs.rhs_contracting);
  FERRY_RETURN_IF_ERROR(
      ExpectDimensions(op, "lhs_batch_dims with lhs_contracting_dims", lhs_bound, lhs.rank()));
  FERRY_RETURN_IF_ERROR(
      ExpectDimensions(op, "rhs_batch_dims with rhs_contracting_dims", rhs_bound, rhs.rank()));
  FERRY_RETURN_IF_ERROR(ExpectPaired(op, "batch", attrs.lhs_batch, attrs.rhs_batch));
  FERRY_RETURN_IF_ERROR(
      ExpectPaired(op, "contracting", attrs.lhs_contracting, attrs.rhs_contracting));
  const Dims from_lhs =
      Permute(lhs.dims(), Joined(attrs.lhs_batch, OtherDims(lhs.rank(), lhs_bound)));
  return ExpectProduct(op, Joined(from_lhs, Permute(rhs.dims(), OtherDims(rhs.rank(), rhs_bound))));
}

absl::Status CheckGroupSizes(const Instruction& op, const RaggedDims& dims) {
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, 2, kIntegerTypes));
  FERRY_RETURN_IF_ERROR(ExpectLeastRank(op, 2, 1));
  const Shape& sizes = op.operand(2)->shape();
  const Dims& rhs_group = op.attrs<RaggedDotAttrs>().rhs_group;
  Dims expected = sizes.rank() == 1 ? Dims() : Permute(op.operand(0)->shape().dims(), dims.prefix);
  expected.push_back(rhs_group.empty() ? sizes.dims().back()
                                       : op.operand(1)->shape().dim(rhs_group[0]));
  return ExpectOperand(op, 2, Shape(sizes.type(), expected), "with a size for each group");
}

absl::Status CheckRaggedDot(const Instruction& op) {
  const Shape& lhs = op.operand(0)->shape();
  const Shape& rhs = op.operand(1)->shape();
  const auto& attrs = op.attrs<RaggedDotAttrs>();
  FERRY_RETURN_IF_ERROR(ExpectDimensions(op, "lhs_batch_dims with lhs_contracting_dims",
                                         Joined(attrs.lhs_batch, attrs.lhs_contracting),
                                         lhs.rank()));
  FERRY_RETURN_IF_ERROR(ExpectDimensions(
      op, "rhs_batch_dims with rhs_contracting_dims and rhs_group_dims",
      Joined(attrs.rhs_batch, attrs.rhs_contracting, attrs.rhs_group), rhs.rank()));
  FERRY_RETURN_IF_ERROR(ExpectPaired(op, "batch", attrs.lhs_batch, attrs.rhs_batch));
  FERRY_RETURN_IF_ERROR(
      ExpectPaired(op, "contracting", attrs.lhs_contracting, attrs.rhs_contracting));
  FERRY_RETURN_IF_ERROR(ExpectLength(op, "lhs_ragged_dims", attrs.lhs_ragged.size(), 1));
  FERRY_RETURN_IF_ERROR(ExpectDimensions(op, "lhs_ragged_dims", attrs.lhs_ragged, lhs.rank()));
  const RaggedDims dims = RaggedDims::Of(op);
  FERRY_RETURN_IF_ERROR(ExpectLength(op, "rhs_group_dims", attrs.rhs_group.size(),
                                     dims.kind == RaggedKind::kRows ? 1 : 0));
  FERRY_RETURN_IF_ERROR(CheckGroupSizes(op, dims));
  Dims groups;
  if (dims.kind == RaggedKind::kContraction) groups = {op.operand(2)->shape().dims().back()};
  return ExpectProduct(op,
                       Joined(groups, Permute(lhs.dims(), Joined(attrs.lhs_batch, dims.lhs_free)),
                              Permute(rhs.dims(), dims.rhs_free)));
}

absl::Status ExpectLabels(const Instruction& op, std::string_view subject, DimSpan labeled,
                          int64_t rank) {
  FERRY_RETURN_IF_ERROR(ExpectLength(op, subject, labeled.size(), rank));
  return ExpectDimensions(op, subject, labeled, rank);
}

absl::Status ExpectDivides(const Instruction& op, std::string_view subject, int64_t groups,
                           int64_t size, std::string_view of_what) {
  if (groups >= 1 && size % groups == 0) return absl::OkStatus();
  return Mismatch(op, subject, Cat(groups), Cat("a divisor of the ", size, " ", of_what));
}

absl::Status CheckGroupCounts(const Instruction& op) {
  const Shape& input = op.operand(0)->shape();
  const Shape& kernel = op.operand(1)->shape();
  const auto& attrs = op.attrs<ConvolutionAttrs>();
  const int64_t by_feature = attrs.feature_group_count;
  const int64_t by_batch = attrs.batch_group_count;
  const int64_t features = input.dim(attrs.input_feature);
  const int64_t outputs = kernel.dim(attrs.kernel_output_feature);
  FERRY_RETURN_IF_ERROR(
      ExpectDivides(op, "feature_group_count", by_feature, features, "input features"));
  FERRY_RETURN_IF_ERROR(
      ExpectDivides(op, "feature_group_count", by_feature, outputs, "output features"));
  FERRY_RETURN_IF_ERROR(
      ExpectDivides(op, "batch_group_count", by_batch, input.dim(attrs.input_batch), "batches"));
  FERRY_RETURN_IF_ERROR(
      ExpectDivides(op, "batch_group_count", by_batch, outputs, "output features"));
  if (by_feature > 1 && by_batch > 1) {
    return Mismatch(op, "batch_group_count", Cat(by_batch), "1, since features are grouped");
  }
  return ExpectInRange(op, "the kernel's input feature count",
                       kernel.dim(attrs.kernel_input_feature), features / by_feature,
                       features / by_feature);
}

absl::Status CheckConvolution(const Instruction& op) {
  constexpr int64_t kMaxSpatialRank = 10;  // dim_labels has one digit for each.
  const Shape& input = op.operand(0)->shape();
  const Shape& kernel = op.operand(1)->shape();
  const auto& attrs = op.attrs<ConvolutionAttrs>();
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "the rank", input.rank(), 2, kMaxSpatialRank + 2));
  if (kernel.rank() != input.rank()) return OperandMismatch(op, 1, Cat("rank ", input.rank()));
  const Dims output_order =
      Joined({attrs.output_batch, attrs.output_feature}, attrs.output_spatial);
  for (const Dims& labeled :
       {Joined({attrs.input_batch, attrs.input_feature}, attrs.input_spatial),
        Joined({attrs.kernel_input_feature, attrs.kernel_output_feature}, attrs.kernel_spatial),
        output_order}) {
    FERRY_RETURN_IF_ERROR(ExpectLabels(op, "a word of dim_labels", labeled, input.rank()));
  }
  FERRY_RETURN_IF_ERROR(CheckGroupCounts(op));
  FERRY_ASSIGN_OR_RETURN(
      const Dims positions,
      WindowPositions(op, attrs.window, Permute(input.dims(), attrs.input_spatial)));
  for (size_t i = 0; i < positions.size(); ++i) {
    const int64_t taps = kernel.dim(attrs.kernel_spatial[i]);
    if (attrs.window[i].size == taps) continue;
    return Mismatch(op, "a window size", Cat(attrs.window[i].size), Cat(taps, " like the kernel"));
  }
  const Dims sizes = Joined({input.dim(attrs.input_batch) / attrs.batch_group_count,
                             kernel.dim(attrs.kernel_output_feature)},
                            positions);
  return ExpectProduct(op, Permute(sizes, InversePermutation(output_order)));
}

absl::Status CheckFft(const Instruction& op) {
  const Shape& input = op.operand(0)->shape();
  const auto& [type, length] = op.attrs<FftAttrs>();
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "the length of fft_length", std::ssize(length), 1, 3));
  FERRY_RETURN_IF_ERROR(ExpectLeastRank(op, 0, std::ssize(length)));
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "the last of fft_length", length.back(), 0, kMaxBytes));
  const ElementType real = RealTypeOf(input.type());
  if (real != ElementType::kF32 && real != ElementType::kF64) {
    return OperandMismatch(op, 0, type == FftType::kRfft ? "f32 or f64" : "c64 or c128");
  }
  const ElementType complex = ComplexTypeOf(real);
  const bool is_real = type == FftType::kRfft || type == FftType::kIrfft;
  Dims dims = Joined(DimSpan(input.dims()).first(input.rank() - length.size()), length);
  const Shape signal(is_real ? real : complex, dims);
  // A real signal of length n has n / 2 + 1 independent frequencies, and an empty one has none.
  if (is_real && dims.back() > 0) dims.back() = dims.back() / 2 + 1;
  const Shape spectrum(complex, dims);
  const bool is_inverse = type == FftType::kIfft || type == FftType::kIrfft;
  FERRY_RETURN_IF_ERROR(
      ExpectOperand(op, 0, is_inverse ? spectrum : signal, "for this fft_length"));
  return ExpectResult(op, is_inverse ? signal : spectrum);
}

absl::Status ExpectSquareMatrices(const Instruction& op) {
  const Shape& a = op.operand(0)->shape();
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, 0, kInexactTypes));
  if (a.rank() >= 2 && a.dim(a.rank() - 1) == a.dim(a.rank() - 2)) return absl::OkStatus();
  return OperandMismatch(op, 0, "square matrices");
}

absl::Status CheckCholesky(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectSquareMatrices(op));
  return ExpectResult(op, op.operand(0)->shape());
}

absl::Status CheckTriangularSolve(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectSquareMatrices(op));
  const Shape& a = op.operand(0)->shape();
  const Shape& b = op.operand(1)->shape();
  if (b.rank() != a.rank()) return OperandMismatch(op, 1, Cat("rank ", a.rank()));
  const int64_t free_dim = a.rank() - (op.attrs<TriangularSolveAttrs>().left_side ? 1 : 2);
  Dims dims = a.dims();
  dims[free_dim] = b.dim(free_dim);
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape(a.type(), dims)));
  return ExpectResult(op, b);
}

}  // namespace

std::vector<Rule> LinearAlgebraRules() {
  return {
      {Opcode::kDot, CheckDot},
      {Opcode::kRaggedDot, CheckRaggedDot},
      {Opcode::kConvolution, CheckConvolution},
      {Opcode::kFft, CheckFft},
      {Opcode::kCholesky, CheckCholesky},
      {Opcode::kTriangularSolve, CheckTriangularSolve},
  };
}

}  // namespace ferry
