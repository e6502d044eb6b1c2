#include <numbers>

#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {
namespace {

using Signal = std::vector<Complex>;

// exp(-2 pi i k / n) for each k, or the conjugates.
Signal RootsOfUnity(int64_t n, bool inverse) {
  const double angle = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(n);
  Signal roots(n);
  for (int64_t k = 0; k < n; ++k) roots[k] = std::polar(1.0, angle * static_cast<double>(k));
  return roots;
}

// The transform of `n` samples that lie `stride` apart, from those of their interleaved parts.
Signal Transform(const Complex* samples, int64_t n, int64_t stride, const Signal& roots) {
  if (n == 1) return {*samples};
  int64_t parts = 2;
  while (n % parts != 0) ++parts;
  const int64_t root_step = std::ssize(roots) / n;
  Signal result(n);
  for (int64_t part = 0; part < parts; ++part) {
    const Signal partial = Transform(samples + part * stride, n / parts, stride * parts, roots);
    for (int64_t k = 0; k < n; ++k) {
      result[k] += Multiply(partial[k % partial.size()], roots[part * k % n * root_step]);
    }
  }
  return result;
}

void TransformAlong(Signal& x, DimSpan dims, int64_t dimension, bool inverse) {
  const int64_t n = dims[dimension];
  const Signal roots = RootsOfUnity(n, inverse);
  const Dims strides = RowMajorStrides(dims);
  const Dims others = OtherDims(std::ssize(dims), {dimension});
  for (const int64_t start : StridedGrid(Permute(dims, others), Permute(strides, others))) {
    const Signal line = Transform(&x[start], n, strides[dimension], roots);
    for (int64_t k = 0; k < n; ++k) {
      x[start + k * strides[dimension]] = inverse ? line[k] / static_cast<double>(n) : line[k];
    }
  }
}

// Cuts rows of `from` frequencies to `to`, or completes them by the symmetry of a real signal.
Signal ResizeSpectra(const Signal& x, int64_t from, int64_t to) {
  Signal result;
  for (int64_t row = 0; row < x.size(); row += from) {
    for (int64_t k = 0; k < to; ++k) {
      result.push_back(k < from ? x[row + k] : std::conj(x[row + to - k]));
    }
  }
  return result;
}

}  // namespace

Literal Fft(const Instruction& op, LiteralSpan operands) {
  const auto& fft = op.attrs<FftAttrs>();
  const Dims& input = operands[0].shape().dims();
  const Dims& output = op.shape().dims();
  const bool inverse = fft.type == FftType::kIfft || fft.type == FftType::kIrfft;
  const int64_t last = std::ssize(input) - 1;
  Signal x = Widen<Complex>(operands[0]);
  for (int64_t dim = last + 1 - std::ssize(fft.length); dim < last; ++dim) {
    TransformAlong(x, input, dim, inverse);
  }
  if (!inverse) TransformAlong(x, input, last, inverse);
  x = ResizeSpectra(x, input.back(), output.back());
  if (inverse) TransformAlong(x, output, last, inverse);
  return Narrow(x, op.shape());
}

}  // namespace ferry::interpreter
