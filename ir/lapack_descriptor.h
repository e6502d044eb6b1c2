// A batch of calls of one LAPACK routine, which every platform runs alike.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "ferry/ir/shape.h"

namespace ferry {

// By their names for real numbers. Saved programs hold these values, so add only at the end.
enum class LapackRoutine : uint8_t {
  kGetrf,  // LU
  kGeqrf,  // QR, as reflectors
  kGeqp3,  // The same with pivoting
  kOrgqr,  // Q from reflectors
  kOrmqr,  // A product with that Q
  kSyevd,  // Eigenvalues of a Hermitian matrix
  kGesdd,  // Singular values, by divide and conquer
  kGesvd,  // The same by QR iteration
  kGeev,   // Eigenvalues
  kGees,   // Schur form
  kGehrd,  // Hessenberg form
  kSytrd,  // Tridiagonal form
  kPotrf,  // Cholesky
  kTrsm,   // A triangular solve
  kGtsv,   // A tridiagonal solve
};
inline constexpr int kLapackRoutineCount = 15;

// Without the letter of the type: "syevd", or "heevd" for complex numbers.
std::string_view LapackName(LapackRoutine routine, bool is_complex);

// Matrices are column-major and dense, and the letters are LAPACK's.
struct LapackDescriptor {
  LapackRoutine routine = LapackRoutine::kGetrf;
  ElementType type = ElementType::kF32;  // f32, f64, c64 or c128.
  int64_t batch = 1;
  int64_t m = 0;  // The rows and columns of the last matrix among the operands.
  int64_t n = 0;
  int64_t reflectors = 0;
  int64_t reflector_columns = 0;    // Of the matrix that holds them, for kOrmqr.
  bool has_square_vectors = false;  // Whether singular vectors have room for a whole basis.
  char vectors = 'N';               // Which to compute; the right ones, for kGeev.
  char left_vectors = 'N';
  char triangle = 'L';
  char side = 'L';
  char operation = 'N';
  char diagonal = 'N';
};

// The arrays of one member of the batch. Matrices have rank 2, as rows by columns.
struct LapackSignature {
  std::vector<Shape> operands;
  std::vector<Shape> results;
  // An operand, and the result that replaces it.
  std::vector<std::pair<int64_t, int64_t>> in_place;
};

LapackSignature SignatureOf(const LapackDescriptor& call);

}  // namespace ferry
