// Compares Ferry's declarations of NVIDIA's libraries with the toolkit's headers, when compiling.
#include "ferry/runtime/library/vendor_api.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <type_traits>

#if __has_include(<cublasLt.h>) && __has_include(<cusolverDn.h>) && __has_include(<cufft.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <cusolverDn.h>

namespace ferry::vendor {
namespace {

template <typename Ours, typename Theirs>
constexpr bool kPassedAlike =
    sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
    !std::is_floating_point_v<Theirs>;

template <typename Ours, typename Theirs>
constexpr bool kCalledAlike = false;

template <typename... Ours, typename Result, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kCalledAlike<Code(Ours...), Result(Theirs...)> =
    kPassedAlike<Code, Result> && (kPassedAlike<Ours, Theirs> && ...);

template <typename Ours, typename... Theirs>
constexpr bool kDeclares = (kCalledAlike<std::remove_pointer_t<Ours>, Theirs> && ...);

static_assert(!kDeclares<Trsm, decltype(cublasStrsmBatched)>);

static_assert(DataType(ElementType::kF16) == CUDA_R_16F);
static_assert(DataType(ElementType::kBF16) == CUDA_R_16BF);
static_assert(DataType(ElementType::kF32) == CUDA_R_32F);
static_assert(DataType(ElementType::kF64) == CUDA_R_64F);
static_assert(DataType(ElementType::kC64) == CUDA_C_32F);
static_assert(DataType(ElementType::kC128) == CUDA_C_64F);
static_assert(CUBLAS_STATUS_SUCCESS == 0 && CUSOLVER_STATUS_SUCCESS == 0 && CUFFT_SUCCESS == 0);

using Pair = std::array<int, 2>;
static_assert(kCublas.operation == std::array<int, 3>{CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C});
static_assert(kCublas.side == Pair{CUBLAS_SIDE_RIGHT, CUBLAS_SIDE_LEFT});
static_assert(kCublas.triangle == Pair{CUBLAS_FILL_MODE_UPPER, CUBLAS_FILL_MODE_LOWER});
static_assert(kCublas.diagonal == Pair{CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT});
static_assert(kCublas.compute == Pair{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F});

static_assert(kDeclares<Create, decltype(cublasCreate_v2), decltype(cusolverDnCreate)>);
static_assert(kDeclares<Destroy, decltype(cublasDestroy_v2), decltype(cusolverDnDestroy)>);
static_assert(kDeclares<SetStream, decltype(cublasSetStream_v2), decltype(cusolverDnSetStream)>);
static_assert(kDeclares<Trsm, decltype(cublasStrsm_v2), decltype(cublasZtrsm_v2)>);
static_assert(kDeclares<TrsmBatched, decltype(cublasDtrsmBatched), decltype(cublasCtrsmBatched)>);
static_assert(kDeclares<PotrfWorkSize, decltype(cusolverDnSpotrf_bufferSize)>);
static_assert(kDeclares<Potrf, decltype(cusolverDnSpotrf), decltype(cusolverDnZpotrf)>);
static_assert(kDeclares<PotrfBatched, decltype(cusolverDnSpotrfBatched)>);

using Routines = CusolverRoutines;
#define FERRY_CHECK_ROUTINE(name, complex_name)                                             \
  static_assert(kDeclares<decltype(Routines::name), decltype(cusolverDnS##name),            \
                          decltype(cusolverDnD##name), decltype(cusolverDnC##complex_name), \
                          decltype(cusolverDnZ##complex_name)>);                            \
  static_assert(                                                                            \
      kDeclares<decltype(Routines::name##_size), decltype(cusolverDnS##name##_bufferSize),  \
                decltype(cusolverDnZ##complex_name##_bufferSize)>)
FERRY_CHECK_ROUTINE(getrf, getrf);
FERRY_CHECK_ROUTINE(geqrf, geqrf);
FERRY_CHECK_ROUTINE(orgqr, ungqr);
FERRY_CHECK_ROUTINE(syevd, heevd);
FERRY_CHECK_ROUTINE(gesvd, gesvd);
static_assert(CUSOLVER_EIG_MODE_NOVECTOR == 0 && CUSOLVER_EIG_MODE_VECTOR == 1);

using Cufft = Fft<int>;
static_assert(std::is_same_v<cufftHandle, int>);
static_assert(Cufft::kComplex64 == CUFFT_C2C && Cufft::kComplex128 == CUFFT_Z2Z);
static_assert(Cufft::kForward == CUFFT_FORWARD);
static_assert(kDeclares<decltype(Cufft::create), decltype(cufftCreate)>);
static_assert(kDeclares<decltype(Cufft::destroy), decltype(cufftDestroy)>);
static_assert(kDeclares<decltype(Cufft::set_auto_allocation), decltype(cufftSetAutoAllocation)>);
static_assert(kDeclares<decltype(Cufft::make_plan), decltype(cufftMakePlanMany64)>);
static_assert(kDeclares<decltype(Cufft::set_stream), decltype(cufftSetStream)>);
static_assert(kDeclares<decltype(Cufft::set_work_area), decltype(cufftSetWorkArea)>);
static_assert(kDeclares<decltype(Cufft::run_complex64), decltype(cufftExecC2C)>);
static_assert(kDeclares<decltype(Cufft::run_complex128), decltype(cufftExecZ2Z)>);

using Lt = CublasLt;
static_assert(Lt::kComputeTf32 == CUBLAS_COMPUTE_32F_FAST_TF32);
static_assert(Lt::kMatmulOperationA == CUBLASLT_MATMUL_DESC_TRANSA);
static_assert(Lt::kMatmulOperationB == CUBLASLT_MATMUL_DESC_TRANSB);
static_assert(Lt::kMatmulEpilogue == CUBLASLT_MATMUL_DESC_EPILOGUE);
static_assert(Lt::kMatmulBias == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(Lt::kEpilogueBias == CUBLASLT_EPILOGUE_BIAS);
static_assert(Lt::kEpilogueGelu == CUBLASLT_EPILOGUE_GELU);
static_assert((Lt::kEpilogueBias | Lt::kEpilogueGelu) == CUBLASLT_EPILOGUE_GELU_BIAS);
static_assert(Lt::kLayoutBatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(Lt::kLayoutBatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
#if CUBLAS_VER_MAJOR >= 13
static_assert(Lt::kLayoutBatchMode == CUBLASLT_MATRIX_LAYOUT_BATCH_MODE);
static_assert(Lt::kBatchModePointers == CUBLASLT_BATCH_MODE_POINTER_ARRAY);
#endif
static_assert(Lt::kPreferenceWorkspaceBytes == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(Lt::kPreferenceReductions == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(Lt::kReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(Lt::kPreferenceAlignments ==
              std::array<int, 4>{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                                 CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                                 CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                                 CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES});
static_assert(sizeof(Lt::Algorithm) == sizeof(cublasLtMatmulAlgo_t));
static_assert(sizeof(Lt::Suggestion) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(Lt::Suggestion, state) == offsetof(cublasLtMatmulHeuristicResult_t, state));
static_assert(
    kDeclares<Create, decltype(cublasLtCreate), decltype(cublasLtMatmulPreferenceCreate)>);
static_assert(
    kDeclares<Destroy, decltype(cublasLtDestroy), decltype(cublasLtMatmulDescDestroy),
              decltype(cublasLtMatrixLayoutDestroy), decltype(cublasLtMatmulPreferenceDestroy)>);
static_assert(kDeclares<Lt::SetAttribute, decltype(cublasLtMatmulDescSetAttribute),
                        decltype(cublasLtMatrixLayoutSetAttribute),
                        decltype(cublasLtMatmulPreferenceSetAttribute)>);
static_assert(kDeclares<decltype(Lt::create_matmul), decltype(cublasLtMatmulDescCreate)>);
static_assert(kDeclares<decltype(Lt::create_layout), decltype(cublasLtMatrixLayoutCreate)>);
static_assert(kDeclares<decltype(Lt::suggest), decltype(cublasLtMatmulAlgoGetHeuristic)>);
static_assert(kDeclares<decltype(Lt::multiply), decltype(cublasLtMatmul)>);

}  // namespace
}  // namespace ferry::vendor
#else
TEST(VendorApi, MatchesTheToolkit) { GTEST_SKIP() << "the CUDA toolkit is not installed"; }
#endif

TEST(VendorApi, NamesTheCallThatFailed) {
  EXPECT_TRUE(ferry::vendor::Check(0, "trsm").ok());
  EXPECT_THAT(ferry::vendor::Check(7, "trsm").ToString(),
              testing::HasSubstr("trsm failed with status 7"));
}
