// Batch normalisation, in double precision.
#include <cmath>

#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {

Literals BatchNorm(const Instruction& op, LiteralSpan operands) {
  using Numbers = std::vector<double>;
  const auto& [epsilon, feature_index] = op.attrs<BatchNormAttrs>();
  const Shape& batch = operands[0].shape();
  const Shape& features = operands[1].shape();
  const int64_t stride = RowMajorStrides(batch.dims())[feature_index];
  const auto feature_of = [&](size_t i) { return i / stride % features.dim(0); };
  const double count = static_cast<double>(batch.element_count()) / features.dim(0);
  Numbers x = Widen<double>(operands[0]);
  const auto sums = [&](double divisor, absl::FunctionRef<double(size_t)> term) {
    Numbers totals(features.dim(0));
    for (size_t i = 0; i < x.size(); ++i) totals[feature_of(i)] += term(i);
    for (double& total : totals) total /= divisor;
    return totals;
  };

  const bool trains = op.Is(Opcode::kBatchNormTraining);
  const size_t given = op.Is(Opcode::kBatchNormGrad) ? 2 : 3;
  const Numbers mean =
      trains ? sums(count, [&](size_t i) { return x[i]; }) : Widen<double>(operands[given]);
  for (size_t i = 0; i < x.size(); ++i) x[i] -= mean[feature_of(i)];
  const Numbers variance = trains ? sums(count, [&](size_t i) { return x[i] * x[i]; })
                                  : Widen<double>(operands[given + 1]);
  const auto deviation = [&](size_t i) { return std::sqrt(variance[feature_of(i)] + epsilon); };
  for (size_t i = 0; i < x.size(); ++i) x[i] /= deviation(i);

  const Numbers scale = Widen<double>(operands[1]);
  if (!op.Is(Opcode::kBatchNormGrad)) {
    const Numbers offset = Widen<double>(operands[2]);
    for (size_t i = 0; i < x.size(); ++i)
      x[i] = x[i] * scale[feature_of(i)] + offset[feature_of(i)];
    if (!trains) return {Narrow(x, batch)};
    return {Narrow(x, batch), Narrow(mean, features), Narrow(variance, features)};
  }
  const Numbers dy = Widen<double>(operands[4]);
  const Numbers of_offset = sums(1, [&](size_t i) { return dy[i]; });
  const Numbers of_scale = sums(1, [&](size_t i) { return dy[i] * x[i]; });
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t f = feature_of(i);
    x[i] = scale[f] / deviation(i) * (dy[i] - (of_offset[f] + x[i] * of_scale[f]) / count);
  }
  return {Narrow(x, batch), Narrow(of_scale, features), Narrow(of_offset, features)};
}

}  // namespace ferry::interpreter
