#include "ferry/codegen/library_calls.h"

#include <algorithm>
#include <limits>

#include "ferry/ir/convolution.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/lapack_calls.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/kernels/grouped_gemm_mapping.h"
#include "ferry/passes/library/rewrite_solvers.h"
#include "ferry/runtime/library/attention_library.h"
#include "ferry/runtime/library/convolution_library.h"
#include "ferry/runtime/program/steps/attention_thunk.h"
#include "ferry/runtime/program/steps/convolution_thunk.h"
#include "ferry/runtime/program/steps/grouped_gemm.h"
#include "ferry/runtime/program/steps/lapack_thunk.h"
#include "ferry/runtime/program/steps/library_thunks.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

bool IsCholesky(const Instruction& step) {
  return step.IsCustomCall(kCholeskyLower) || step.IsCustomCall(kCholeskyUpper);
}

int64_t BatchSize(const Shape& shape, size_t core_rank) {
  return Product(DimSpan(shape.dims()).first(shape.rank() - core_rank));
}

// A row-major matrix is its own transpose in column-major terms, so sides and triangles swap. The
// operation on A does not: transposing op(A) X = B gives X' op(A') = B'.
TriangularSolveDescriptor DescribeSolve(const Instruction& solve) {
  const auto& attrs = solve.attrs<TriangularSolveAttrs>();
  const Shape& shape = solve.shape();
  return {.type = shape.type(),
          .m = shape.dim(shape.rank() - 1),
          .n = shape.dim(shape.rank() - 2),
          .batch = BatchSize(shape, 2),
          .left_side = !attrs.left_side,
          .lower = !attrs.lower,
          .unit_diagonal = attrs.unit_diagonal,
          .transpose = attrs.transpose_a != MatrixTranspose::kNone,
          .conjugate = attrs.transpose_a == MatrixTranspose::kAdjoint && IsComplex(shape.type())};
}

// The triangles swap here too.
CholeskyDescriptor DescribeCholesky(const Instruction& call) {
  const Shape& shape = call.operand(0)->shape();
  return {shape.type(), shape.dims().back(), BatchSize(shape, 2),
          /*lower=*/call.IsCustomCall(kCholeskyUpper)};
}

absl::Status CheckSolverCall(const Instruction& step, const Slice& updated, const Slice& result) {
  const Shape& shape = step.operands().back()->shape();
  constexpr int64_t kMax = std::numeric_limits<int32_t>::max();
  const int64_t largest =
      std::max({BatchSize(shape, 2), shape.dim(shape.rank() - 2), shape.dims().back()});
  if (largest > kMax) {
    return ErrorAt(step, Cat("a side or the batch of '", step.name(), "' is ", largest,
                             ", expected at most ", kMax));
  }
  if (updated == result) return absl::OkStatus();
  return ErrorAt(step, "this step works in place, but was given two buffers",
                 absl::StatusCode::kInternal);
}

absl::StatusOr<std::unique_ptr<Thunk>> LowerGemm(const Instruction& step,
                                                 absl::Span<const Slice> operands, Slice result,
                                                 Slice scratch, bool exact_f32) {
  FERRY_ASSIGN_OR_RETURN(GemmCall call, GemmCallOf(step));
  GemmDescriptor& gemm = call.descriptor;
  if (exact_f32) gemm.allow_tf32 = false;
  return MakeGemmThunk(step.name(), gemm,
                       {.a = operands[call.a.operand].Part(call.a.offset_bytes, gemm.a_bytes()),
                        .b = operands[call.b.operand].Part(call.b.offset_bytes, gemm.b_bytes()),
                        .c = result,
                        .scratch = scratch,
                        .addend = call.addend ? operands[*call.addend] : Slice(),
                        .bias = call.bias ? operands[*call.bias] : Slice()});
}

absl::StatusOr<std::unique_ptr<Thunk>> LowerRaggedDot(const Instruction& step,
                                                      absl::Span<const Slice> operands,
                                                      Slice result, Slice scratch, bool exact_f32) {
  std::optional<GroupedGemmDescriptor> grouped = GroupedGemmOf(step);
  if (!grouped) {
    return ErrorAt(step, "rewrite-ragged-dots has not run", absl::StatusCode::kInternal);
  }
  if (exact_f32) grouped->whole.allow_tf32 = false;
  return MakeGroupedGemmThunk(
      step.name(), *grouped,
      {.a = operands[1], .b = operands[0], .sizes = operands[2], .c = result, .scratch = scratch});
}

absl::StatusOr<std::unique_ptr<Thunk>> LowerFft(const Instruction& step, Slice input,
                                                Slice output) {
  const auto& [type, lengths] = step.attrs<FftAttrs>();
  if (type != FftType::kFft) {
    return ErrorAt(step, "rewrite-ffts has not run", absl::StatusCode::kInternal);
  }
  const FftDescriptor fft = {step.shape().type(),
                             {lengths.begin(), lengths.end()},
                             BatchSize(step.shape(), lengths.size())};
  return MakeFftThunk(step.name(), fft, input, output);
}

absl::StatusOr<std::unique_ptr<Thunk>> LowerConvolution(const Instruction& step,
                                                        absl::Span<const Slice> operands,
                                                        Slice result, Slice scratch,
                                                        bool exact_f32) {
  std::optional<ConvolutionDescriptor> call = DescribeConvolution(step);
  if (!call) return ErrorAt(step, "no library takes this convolution as its operands lie");
  if (exact_f32) call->allow_tf32 = false;
  return MakeConvolutionThunk(step.name(), *call, operands[0], operands[1], result, scratch);
}

}  // namespace

bool IsLibraryCall(const Instruction& step) {
  if (IsGemm(step)) return !step.FrontendAttribute(kGeneratedGemm).has_value();
  if (IsAttention(step) || step.Is(Opcode::kRaggedDot) || IsLibraryConvolution(step)) return true;
  return IsCholesky(step) || IsTransposedLapackCall(step) || step.Is(Opcode::kTriangularSolve) ||
         step.Is(Opcode::kFft);
}

int64_t LibraryScratchBytes(const Instruction& step, const CompileOptions& options) {
  const bool is_cuda = options.target.kind == Target::Kind::kNvidia;
  const Platform platform = is_cuda ? Platform::kCuda : Platform::kHost;
  if (IsAttention(step)) return AttentionScratchBytes(DescribeAttention(step), platform);
  if (step.Is(Opcode::kTriangularSolve)) return ScratchBytes(DescribeSolve(step));
  if (IsCholesky(step)) return ScratchBytes(DescribeCholesky(step));
  if (step.Is(Opcode::kRaggedDot)) {
    const std::optional<GroupedGemmDescriptor> grouped = GroupedGemmOf(step);
    return grouped ? GroupedGemmScratchBytes(*grouped, platform) : 0;
  }
  if (IsLibraryConvolution(step)) {
    const std::optional<ConvolutionDescriptor> call = DescribeConvolution(step);
    return call ? ConvolutionScratchBytes(*call, platform) : 0;
  }
  if (!IsGemm(step) || !is_cuda) return 0;
  const absl::StatusOr<GemmCall> call = GemmCallOf(step);
  return call.ok() ? GemmScratchBytes(call->descriptor, Platform::kCuda) : 0;
}

absl::StatusOr<std::unique_ptr<Thunk>> LowerLibraryCall(const Instruction& step,
                                                        absl::Span<const Slice> operands,
                                                        absl::Span<const Slice> results,
                                                        Slice scratch,
                                                        const CompileOptions& options) {
  if (IsGemm(step)) return LowerGemm(step, operands, results[0], scratch, options.exact_f32);
  if (IsAttention(step)) {
    return MakeAttentionThunk(step.name(), DescribeAttention(step), NameOperands(step, operands),
                              {results.begin(), results.end()}, scratch);
  }
  if (step.Is(Opcode::kRaggedDot)) {
    return LowerRaggedDot(step, operands, results[0], scratch, options.exact_f32);
  }
  if (IsLibraryConvolution(step)) {
    return LowerConvolution(step, operands, results[0], scratch, options.exact_f32);
  }
  if (IsTransposedLapackCall(step)) {
    FERRY_ASSIGN_OR_RETURN(const LapackDescriptor call, DescribeLapackCall(step));
    return MakeLapackThunk(step.name(), call, {operands.begin(), operands.end()},
                           {results.begin(), results.end()});
  }
  if (step.Is(Opcode::kFft)) return LowerFft(step, operands[0], results[0]);
  FERRY_RETURN_IF_ERROR(CheckSolverCall(step, operands.back(), results[0]));
  if (IsCholesky(step)) {
    return MakeCholeskyThunk(step.name(), DescribeCholesky(step), results[0], results[1], scratch);
  }
  return MakeTriangularSolveThunk(step.name(), DescribeSolve(step), operands[0], results[0],
                                  scratch);
}

}  // namespace ferry
