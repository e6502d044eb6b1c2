// What Ferry asks of a platform's numerical libraries. Matrices are column-major everywhere, so the
// CPU runs the very descriptors that a GPU is given. All of it is thread-safe and stream-ordered.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/ir/gemm_descriptor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

struct GemmBuffers {
  DeviceMemory a;
  DeviceMemory b;
  DeviceMemory c;
  DeviceMemory scratch;  // Of GemmScratchBytes.
  DeviceMemory addend;
  DeviceMemory bias;
};

struct GemmProduct {
  GemmDescriptor gemm;
  GemmBuffers buffers;
};

// The buffers from one product on: a member of the batch in one of the `gemm.outer` groups.
GemmBuffers BuffersFrom(const GemmDescriptor& gemm, const GemmBuffers& buffers, int64_t group,
                        int64_t member);

int64_t GemmScratchBytes(const GemmDescriptor& gemm, Platform platform);
// What MultiplyAll can use, for products that are at most as large as `largest`.
int64_t ManyGemmsScratchBytes(const GemmDescriptor& largest, Platform platform);

class GemmLibrary {
 public:
  // Each Of in this file loads its library on first use. The error says which one is missing.
  static absl::StatusOr<GemmLibrary*> Of(Device& device);
  virtual ~GemmLibrary() = default;

  // Plans for buffers whose addresses have no bit set below the lowest of `address_bits`.
  virtual absl::Status Prepare(const GemmDescriptor& /*gemm*/, uint64_t /*address_bits*/) {
    return absl::OkStatus();
  }
  virtual absl::Status Multiply(Stream& stream, const GemmDescriptor& gemm,
                                const GemmBuffers& buffers) = 0;

  // Single products of one type that do not depend on each other, and whose sizes may not come
  // again. They share `scratch`, of any size, and have none of their own.
  virtual absl::Status MultiplyAll(Stream& stream, absl::Span<const GemmProduct> products,
                                   DeviceMemory /*scratch*/) {
    for (const auto& [gemm, buffers] : products) {
      FERRY_RETURN_IF_ERROR(Multiply(stream, gemm, buffers));
    }
    return absl::OkStatus();
  }
};

// Whether to compile for `device` without CompileOptions::use_blas. Only ROCm may come without its
// BLAS; elsewhere a missing one is an error.
bool LacksBlas(Device& device);

// Solves op(A) X = B, or X op(A) = B, and leaves X in B, which is m by n.
struct TriangularSolveDescriptor {
  ElementType type = ElementType::kF32;  // f32, f64, c64 or c128.
  int64_t m = 1;
  int64_t n = 1;
  int64_t batch = 1;
  bool left_side = true;
  bool lower = true;
  bool unit_diagonal = false;
  bool transpose = false;
  bool conjugate = false;  // Only with `transpose`.

  int64_t order() const { return left_side ? m : n; }  // Of A.
};

// Factors Hermitian n by n matrices in place. The other triangle ends up undefined.
struct CholeskyDescriptor {
  ElementType type = ElementType::kF32;  // f32, f64, c64 or c128.
  int64_t n = 1;
  int64_t batch = 1;
  bool lower = true;
};

// Each matrix argument is the matrix itself for a batch of one, and else a table of pointers.
class SolverLibrary {
 public:
  static absl::StatusOr<SolverLibrary*> Of(Device& device);
  virtual ~SolverLibrary() = default;

  virtual absl::Status Solve(Stream& stream, const TriangularSolveDescriptor& solve, DeviceMemory a,
                             DeviceMemory b) = 0;

  virtual absl::Status PrepareCholesky() { return absl::OkStatus(); }
  // `statuses` gets an int32 for each matrix, which is zero if it was positive definite.
  virtual absl::Status Factor(Stream& stream, const CholeskyDescriptor& cholesky, DeviceMemory a,
                              DeviceMemory statuses) = 0;
};

// Unscaled forward transforms of row-major arrays that lie one after the other.
struct FftDescriptor {
  ElementType type = ElementType::kC64;  // Or c128.
  std::vector<int64_t> lengths;          // One to three.
  int64_t batch = 1;
  friend auto operator<=>(const FftDescriptor&, const FftDescriptor&) = default;
};

class FftLibrary {
 public:
  static absl::StatusOr<FftLibrary*> Of(Device& device);
  virtual ~FftLibrary() = default;

  virtual absl::Status Prepare(const FftDescriptor& fft) = 0;
  virtual absl::Status Transform(Stream& stream, const FftDescriptor& fft, DeviceMemory input,
                                 DeviceMemory output) = 0;
};

// 0 to 3 for f32, f64, c64 and c128: the order of the prefixes s, d, c and z.
absl::StatusOr<int> BlasTypeIndex(ElementType type);

// One and zero as a BLAS takes its scale factors, for matrices of `type`. The zero suits any type.
const void* BlasOne(ElementType type);
const void* BlasZero();

}  // namespace ferry
