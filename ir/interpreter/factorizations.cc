#include <algorithm>
#include <cmath>
#include <limits>

#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {
namespace {

double Conjugate(double x) { return x; }
Complex Conjugate(Complex x) { return std::conj(x); }

Literal TransposeMatricesIf(bool transpose, const Literal& x) {
  Dims order = Sequence(x.shape().rank());
  if (transpose) std::swap(order.back(), order[order.size() - 2]);
  return Transpose(x, order);
}

// Overwrites `a` with L, where L adjoint(L) has the lower triangle of `a`. Fails if there is none.
template <typename Wide>
bool FactorLower(Wide* a, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      Wide rest = a[i * n + j];
      for (int64_t k = 0; k < j; ++k) rest -= a[i * n + k] * Conjugate(a[j * n + k]);
      if (j == i && !(std::real(rest) > 0)) return false;
      a[i * n + j] = j == i ? std::sqrt(std::real(rest)) : rest / a[j * n + j];
    }
    std::fill(a + i * n + i + 1, a + (i + 1) * n, Wide{});
  }
  return true;
}

template <typename Wide>
Literal CholeskyLower(const Literal& x) {
  const int64_t n = x.shape().dims().back();
  std::vector<Wide> a = Widen<Wide>(x);
  for (int64_t at = 0; at < a.size(); at += n * n) {
    if (FactorLower(&a[at], n)) continue;
    std::fill_n(&a[at], n * n, Wide(std::numeric_limits<double>::quiet_NaN()));
  }
  return Narrow(a, x.shape());
}

// Overwrites the n by m matrix `b` with X, where A X = B.
template <typename Wide>
void Substitute(const Wide* a, Wide* b, int64_t n, int64_t m, bool lower, bool unit_diagonal) {
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = lower ? step : n - 1 - step;
    for (int64_t k = lower ? 0 : i + 1; k < (lower ? i : n); ++k) {
      for (int64_t j = 0; j < m; ++j) b[i * m + j] -= a[i * n + k] * b[k * m + j];
    }
    if (unit_diagonal) continue;
    for (int64_t j = 0; j < m; ++j) b[i * m + j] /= a[i * n + i];
  }
}

// X op(A) = B is solved as transpose(op(A)) transpose(X) = transpose(B).
template <typename Wide>
Literal Solve(const TriangularSolveAttrs& attrs, const Literal& lhs, const Literal& rhs) {
  const bool transposed = (attrs.transpose_a != MatrixTranspose::kNone) == attrs.left_side;
  std::vector<Wide> a = Widen<Wide>(TransposeMatricesIf(transposed, lhs));
  if (attrs.transpose_a == MatrixTranspose::kAdjoint) {
    for (Wide& value : a) value = Conjugate(value);
  }
  const Literal columns = TransposeMatricesIf(!attrs.left_side, rhs);
  std::vector<Wide> b = Widen<Wide>(columns);
  const int64_t n = lhs.shape().dims().back();
  const int64_t m = columns.shape().dims().back();
  for (int64_t batch = 0; batch * n * m < b.size(); ++batch) {
    Substitute(&a[batch * n * n], &b[batch * n * m], n, m, attrs.lower != transposed,
               attrs.unit_diagonal);
  }
  return TransposeMatricesIf(!attrs.left_side, Narrow(b, columns.shape()));
}

}  // namespace

Literal Cholesky(const Instruction& op, LiteralSpan operands) {
  const bool upper = !op.attrs<CholeskyAttrs>().lower;
  const Literal a = TransposeMatricesIf(upper, operands[0]);
  return TransposeMatricesIf(
      upper, IsComplex(op.shape().type()) ? CholeskyLower<Complex>(a) : CholeskyLower<double>(a));
}

Literal TriangularSolve(const Instruction& op, LiteralSpan operands) {
  const auto& attrs = op.attrs<TriangularSolveAttrs>();
  return IsComplex(op.shape().type()) ? Solve<Complex>(attrs, operands[0], operands[1])
                                      : Solve<double>(attrs, operands[0], operands[1]);
}

}  // namespace ferry::interpreter
