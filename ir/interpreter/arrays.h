// What the interpreter's operations are made of: lists of positions that say which elements move
// where, and arithmetic in the widest type of each kind.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ferry/ir/literal.h"

namespace ferry::interpreter {

using Literals = std::vector<Literal>;
using LiteralSpan = absl::Span<const Literal>;
using Complex = std::complex<double>;

// Row-major element numbers.
using Positions = std::vector<int64_t>;
inline constexpr int64_t kNowhere = -1;  // In the padding, or out of bounds.

// start, start + step, and so on.
Positions Progression(int64_t count, int64_t start = 0, int64_t step = 1);

// Each sum of one offset from each axis, in row-major order; kNowhere where a term is.
Positions Grid(absl::Span<const Positions> axes);
Positions StridedGrid(DimSpan dims, DimSpan strides, int64_t start = 0);

// For each of `count` coordinates, which start at `first` and advance by `step` along an axis whose
// `size` elements lie `dilation` apart: `stride` times the element there, or kNowhere.
Positions DilatedAxis(int64_t count, int64_t first, int64_t step, int64_t size, int64_t dilation,
                      int64_t stride);

// The coordinates of `position` in an array of `dims`.
Dims Coordinates(int64_t position, DimSpan dims);

// Elements of `source`, as an array of `dims` or as a vector. kNowhere gives zero.
Literal Take(const Literal& source, const Positions& positions, DimSpan dims);
Literal Take(const Literal& source, const Positions& positions);
Literals TakeEach(LiteralSpan sources, const Positions& positions);

// Stores element i of `values` at positions[i], unless that is kNowhere.
void Put(Literal& target, const Positions& positions, const Literal& values);

Literal Fill(const Literal& scalar, DimSpan dims);
Literal Reshape(const Literal& x, DimSpan dims);
Literal Transpose(const Literal& x, DimSpan permutation);

// Exact, but for 64-bit integers as doubles. An integer is sign- or zero-extended as its type says.
template <typename Wide>
std::vector<Wide> Widen(const Literal& x);
template <>
std::vector<uint64_t> Widen(const Literal& x);  // Of pred or integers.
template <>
std::vector<double> Widen(const Literal& x);  // Of a complex array, the real parts.
template <>
std::vector<Complex> Widen(const Literal& x);

// Integers wrap and floats round to nearest even. `shape` is of the same kind as `values`.
Literal Narrow(const std::vector<uint64_t>& values, const Shape& shape);
Literal Narrow(const std::vector<double>& values, const Shape& shape);
Literal Narrow(const std::vector<Complex>& values, const Shape& shape);  // Or to real parts.

// The textbook product, without the recovery of infinities that C++ adds.
inline Complex Multiply(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

}  // namespace ferry::interpreter
