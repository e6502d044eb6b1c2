// The entry points and constants of NVIDIA's and AMD's libraries that Ferry uses, declared here so
// that it builds without their headers. Enumerations are ints, and handles and matrices are untyped
// pointers. A test compares NVIDIA's with the toolkit's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "ferry/ir/element_type.h"

namespace ferry::vendor {

using Handle = void*;
using Code = int;  // Zero is success in each of the libraries.

// An error that names `call`, unless `code` is zero.
absl::Status Check(Code code, std::string_view call);

// cudaDataType, which hipDataType copies.
constexpr int DataType(ElementType type) {
  switch (type) {
    case ElementType::kF64:
      return 1;
    case ElementType::kF16:
      return 2;
    case ElementType::kC64:
      return 4;
    case ElementType::kC128:
      return 5;
    case ElementType::kBF16:
      return 14;
    default:
      return 0;
  }
}

// The enumerations of a BLAS, each indexed by a flag of the descriptors.
struct BlasConstants {
  std::array<int, 3> operation;  // None, transpose, conjugate transpose.
  std::array<int, 2> side;       // Right, left.
  std::array<int, 2> triangle;   // Upper, lower.
  std::array<int, 2> diagonal;   // Stored, unit.
  std::array<int, 2> compute;    // In 32 bits, in 64.
};

inline constexpr BlasConstants kCublas = {{0, 1, 2}, {1, 0}, {1, 0}, {0, 1}, {68, 70}};
inline constexpr BlasConstants kHipblas = {
    {111, 112, 113}, {142, 141}, {121, 122}, {131, 132}, {2, 7}};

using Create = Code(Handle* handle);
using Destroy = Code(Handle handle);
using SetStream = Code(Handle handle, void* stream);

using Trsm = Code(Handle, int side, int triangle, int operation, int diagonal, int m, int n,
                  const void* alpha, const void* a, int lda, void* b, int ldb);
using TrsmBatched = Code(Handle, int side, int triangle, int operation, int diagonal, int m, int n,
                         const void* alpha, const void* a, int lda, void* b, int ldb, int batch);
using PotrfWorkSize = Code(Handle, int triangle, int n, void* a, int lda, int* elements);
using Potrf = Code(Handle, int triangle, int n, void* a, int lda, void* work, int elements,
                   void* status);
using PotrfBatched = Code(Handle, int triangle, int n, void* a, int lda, void* statuses, int batch);

// cuSOLVER's, for one element type. A size function gives the elements of the work area.
struct CusolverRoutines {
  Code (*getrf_size)(Handle, int m, int n, void* a, int lda, int* elements);
  Code (*getrf)(Handle, int m, int n, void* a, int lda, void* work, void* pivots, void* status);
  Code (*geqrf_size)(Handle, int m, int n, void* a, int lda, int* elements);
  Code (*geqrf)(Handle, int m, int n, void* a, int lda, void* taus, void* work, int elements,
                void* status);
  Code (*orgqr_size)(Handle, int m, int n, int k, const void* a, int lda, const void* taus,
                     int* elements);
  Code (*orgqr)(Handle, int m, int n, int k, void* a, int lda, const void* taus, void* work,
                int elements, void* status);
  Code (*syevd_size)(Handle, int wants_vectors, int triangle, int n, const void* a, int lda,
                     const void* values, int* elements);
  Code (*syevd)(Handle, int wants_vectors, int triangle, int n, void* a, int lda, void* values,
                void* work, int elements, void* status);
  Code (*gesvd_size)(Handle, int m, int n, int* elements);
  Code (*gesvd)(Handle, signed char left_job, signed char right_job, int m, int n, void* a, int lda,
                void* values, void* u, int ldu, void* vt, int ldvt, void* work, int elements,
                void* superdiagonal, void* status);
};

// A cufftHandle is an int, and a hipfftHandle a pointer.
template <typename Plan>
struct Fft {
  static constexpr int kComplex64 = 0x29;
  static constexpr int kComplex128 = 0x69;
  static constexpr int kForward = -1;

  Code (*create)(Plan* plan);
  Code (*destroy)(Plan);
  Code (*set_auto_allocation)(Plan, int enabled);
  Code (*make_plan)(Plan, int rank, int64_t* lengths, int64_t* input_sizes, int64_t input_stride,
                    int64_t input_distance, int64_t* output_sizes, int64_t output_stride,
                    int64_t output_distance, int type, int64_t batch, size_t* work_bytes);
  Code (*set_stream)(Plan, void* stream);
  Code (*set_work_area)(Plan, void* work);
  Code (*run_complex64)(Plan, void* input, void* output, int direction);
  Code (*run_complex128)(Plan, void* input, void* output, int direction);
};

struct CublasLt {
  static constexpr int kComputeTf32 = 77;
  static constexpr int kMatmulOperationA = 3;
  static constexpr int kMatmulOperationB = 4;
  static constexpr int kMatmulEpilogue = 7;
  static constexpr int kMatmulBias = 8;
  static constexpr uint32_t kEpilogueBias = 4;  // These two are bits.
  static constexpr uint32_t kEpilogueGelu = 32;
  static constexpr int kLayoutBatchCount = 5;
  static constexpr int kLayoutBatchStride = 6;
  static constexpr int kLayoutBatchMode = 8;
  static constexpr uint32_t kBatchModePointers = 1;
  static constexpr int kPreferenceWorkspaceBytes = 1;
  static constexpr int kPreferenceReductions = 3;
  static constexpr uint32_t kReduceInComputeType = 2;
  static constexpr std::array kPreferenceAlignments = {5, 6, 7, 8};

  struct Algorithm {
    uint64_t data[8];
  };
  struct Suggestion {
    Algorithm algorithm;
    size_t workspace_bytes;
    Code state;
    float waves;
    int reserved[4];
  };
  using SetAttribute = Code(Handle, int attribute, const void* value, size_t bytes);

  Create* create;
  Destroy* destroy;
  Code (*create_matmul)(Handle* matmul, int compute_type, int scale_type);
  SetAttribute* set_matmul;
  Destroy* destroy_matmul;
  Code (*create_layout)(Handle* layout, int type, uint64_t rows, uint64_t columns, int64_t leading);
  SetAttribute* set_layout;
  Destroy* destroy_layout;
  Create* create_preference;
  SetAttribute* set_preference;
  Destroy* destroy_preference;
  Code (*suggest)(Handle, Handle matmul, Handle a, Handle b, Handle c, Handle d, Handle preference,
                  int wanted, Suggestion* suggestions, int* found);
  Code (*multiply)(Handle, Handle matmul, const void* alpha, const void* a, Handle a_layout,
                   const void* b, Handle b_layout, const void* beta, const void* c, Handle c_layout,
                   void* d, Handle d_layout, const Algorithm*, void* workspace,
                   size_t workspace_bytes, void* stream);
};

}  // namespace ferry::vendor
