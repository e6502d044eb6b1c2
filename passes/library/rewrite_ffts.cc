#include "ferry/passes/library/rewrite_ffts.h"

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/kernels/library_types.h"
#include "ferry/passes/rewriting/rewrite_steps.h"

namespace ferry {
namespace {

// Over the last `rank` dimensions.
Instruction* Forward(Builder& b, Instruction* x, int64_t rank) {
  const Dims& dims = x->shape().dims();
  Dims packed(dims.begin(), dims.end() - rank);
  Dims lengths;
  for (const int64_t length : DimSpan(dims).last(rank)) {
    if (length != 1) lengths.push_back(length);
  }
  if (lengths.empty()) return x;
  packed.insert(packed.end(), lengths.begin(), lengths.end());
  Instruction* input = b.Reshape(x, packed);
  return b.Reshape(b.Op(Opcode::kFft, input->shape(), {input}, FftAttrs{FftType::kFft, lengths}),
                   dims);
}

Instruction* Conjugate(Builder& b, Instruction* x) {
  Instruction* real = b.Unary(Opcode::kReal, x);
  return b.Binary(Opcode::kComplex, real, b.Unary(Opcode::kNegate, b.Unary(Opcode::kImag, x)));
}

// The inverse transform of x is the conjugate of the forward one of x's conjugate, over n.
Instruction* Inverse(Builder& b, Instruction* x, DimSpan lengths, bool real_part_only) {
  Instruction* sums = Forward(b, Conjugate(b, x), std::ssize(lengths));
  const auto scaled = [&](Opcode part, double sign) {
    Instruction* values = b.Unary(part, sums);
    const double scale = sign / static_cast<double>(Product(lengths));
    return b.Binary(Opcode::kMultiply, values, b.Splat(values->shape(), scale));
  };
  Instruction* real = scaled(Opcode::kReal, 1);
  return real_part_only ? real : b.Binary(Opcode::kComplex, real, scaled(Opcode::kImag, -1));
}

// The missing half of a spectrum adds the conjugates of terms that are there, and so doubles their
// real parts. Only the first term, and the last for an even length, have no such twin.
Instruction* InverseReal(Builder& b, Instruction* half, DimSpan lengths) {
  const int64_t last = half->shape().rank() - 1;
  const int64_t length = lengths.back();
  const auto padded_to_length = [&](int64_t start, int64_t limit) {
    Instruction* part = b.SliceInDim(half, last, start, limit);
    PadAttrs padding = {Dims(last + 1, 0), Dims(last + 1, 0), Dims(last + 1, 0)};
    padding.low[last] = start;
    padding.high[last] = length - limit;
    Dims dims = half->shape().dims();
    dims[last] = length;
    return b.Op(Opcode::kPad, half->shape().WithDims(dims),
                {part, b.Integer(0, half->shape().type())}, padding);
  };
  Instruction* spectrum = padded_to_length(0, length / 2 + 1);
  if (length > 2)
    spectrum = b.Binary(Opcode::kAdd, spectrum, padded_to_length(1, (length + 1) / 2));
  return Inverse(b, spectrum, lengths, /*real_part_only=*/true);
}

// Null if `fft` is already in the form.
Instruction* Rewrite(const Instruction& fft) {
  Builder b(&fft);
  Instruction* x = fft.operand(0);
  const Shape& shape = fft.shape();
  const auto& [type, lengths] = fft.attrs<FftAttrs>();
  const int64_t rank = std::ssize(lengths);
  if (type == FftType::kIfft) return Inverse(b, x, lengths, /*real_part_only=*/false);
  if (type == FftType::kIrfft) return InverseReal(b, x, lengths);
  if (type == FftType::kFft) return Contains(lengths, 1) ? Forward(b, x, rank) : nullptr;
  Instruction* spectrum = Forward(b, b.Convert(x, ComplexTypeOf(shape.type())), rank);
  return b.SliceInDim(spectrum, shape.rank() - 1, 0, shape.dims().back());
}

}  // namespace

absl::StatusOr<bool> RewriteFfts(Module& module) {
  return RewriteSteps(module, Opcode::kFft, Rewrite);
}

}  // namespace ferry
