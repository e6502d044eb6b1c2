#include "ferry/passes/expand/expand_batch_norm.h"

#include "ferry/passes/expand/expansion.h"
#include "ferry/passes/rewriting/formula.h"

namespace ferry {
namespace {

Instruction* Expand(Builder& b, Instruction& op) {
  if (!std::holds_alternative<BatchNormAttrs>(op.attributes())) return nullptr;
  const auto& [epsilon, feature] = op.attrs<BatchNormAttrs>();
  const Shape& batch = op.operand(0)->shape();
  const ElementType narrow = op.operand(1)->shape().type();
  const ElementType wide = batch.type() == ElementType::kF64 || narrow == ElementType::kF64
                               ? ElementType::kF64
                               : ElementType::kF32;
  const Dims others = OtherDims(batch.rank(), {feature});
  const auto count = static_cast<double>(Product(Permute(batch.dims(), others)));
  const auto operand = [&](int64_t i) { return Term(b, op.operand(i)).To(wide); };
  const auto spread = [&](Term x) {
    return Term(b, b.Broadcast(x.value(), batch.dims(), {feature}));
  };
  const auto sum = [&](Term x) {
    return Term(b, b.Reduce(Opcode::kAdd, x.value(), b.Integer(0, wide), others));
  };
  const auto results = [&](Term x, Term first, Term second) {
    return b.Tuple(
        {x.To(batch.type()).value(), first.To(narrow).value(), second.To(narrow).value()});
  };

  const bool trains = op.Is(Opcode::kBatchNormTraining);
  const int64_t given = op.Is(Opcode::kBatchNormGrad) ? 2 : 3;
  const Term x = operand(0);
  const Term mean = trains ? sum(x) / count : operand(given);
  const Term centred = x - spread(mean);
  // The mean of squares less the square of the mean would save a pass, and cancel badly.
  const Term variance = trains ? sum(centred * centred) / count : operand(given + 1);
  const Term inverse_deviation = (variance + epsilon).Apply(Opcode::kRsqrt);
  const Term gain = spread(operand(1) * inverse_deviation);
  if (!op.Is(Opcode::kBatchNormGrad)) {
    const Term y = centred * gain + spread(operand(2));
    return trains ? results(y, mean, variance) : y.To(batch.type()).value();
  }
  const Term dy = operand(4);
  const Term of_offset = sum(dy);
  const Term of_scale = sum(dy * centred) * inverse_deviation;
  const Term shared =
      spread(of_offset / count) + centred * spread(of_scale * inverse_deviation / count);
  return results(gain * (dy - shared), of_scale, of_offset);
}

}  // namespace

absl::StatusOr<bool> ExpandBatchNorm(Module& module) { return ExpandEach(module, Expand); }

}  // namespace ferry
