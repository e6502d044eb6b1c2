#include "ferry/passes/attention/mask_as_bias.h"

#include <cmath>
#include <limits>

#include "ferry/ir/attention.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/cost/attention_cost.h"
#include "ferry/passes/rewriting/formula.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

// It fits f16, and is small enough for a kernel to subtract one such score from another.
constexpr double kHidingBias = -32768;

class Unmasking {
 public:
  explicit Unmasking(const Instruction& op)
      : op_(op),
        attrs_(op.attrs<AttentionAttrs>()),
        a_(DescribeAttention(op)),
        in_(OperandsOf(op)),
        b_(&op),
        is_hidden_(HiddenRows()) {}

  Instruction* Attend() {
    const Instructions results = b_.Leaves(Call({}));
    const Term values = Term(b_, in_.value).To(ElementType::kF32);
    const Term mean = Sum(values, {attrs_.key_heads_first ? 2 : 1}) * HiddenWeight();
    Instruction* means = b_.Reshape(
        b_.Broadcast(mean.To(a_.type).value(), GroupedDims(), KeyHeadDims()), OutputDims());
    const Term output = Select(AlongOutput(), Term(b_, means), Term(b_, results[0]));

    const Term statistics(b_, results[1]);
    const Dims& dims = results[1]->shape().dims();
    const Term is_first = Term(b_, b_.Iota(Shape(ElementType::kS32, dims), 0)) == 0;
    const auto high = static_cast<float>(a_.hidden_score + std::log(a_.keys));
    const double low = static_cast<float>(a_.hidden_score) - high + std::log(a_.keys);
    const Term of_hidden = Select(is_first, statistics.Like(high), statistics.Like(low));
    return b_.Tuple({output.value(), Select(AlongStatistics(), of_hidden, statistics).value()});
  }

  // With a log-sum-exp of zero, a hidden row has no weights in the call.
  Instruction* Differentiate() {
    const Term statistics(b_, in_.statistics);
    Term output(b_, in_.output);
    if (std::isinf(a_.hidden_score)) output = Select(AlongOutput(), output.Like(0), output);
    Instructions results = b_.Leaves(
        Call({output.value(), Select(AlongStatistics(), statistics.Like(0), statistics).value(),
              in_.output_gradient}));

    const Term weighted = Term(b_, in_.output_gradient).To(ElementType::kF32) * HiddenWeight();
    const Term of_hidden = Select(AlongOutput(), weighted, weighted.Like(0));
    const Term sums =
        Sum(Term(b_, b_.Reshape(of_hidden.value(), GroupedDims())), OtherDims(5, KeyHeadDims()));
    Instruction* each = b_.Broadcast(sums.value(), in_.value->shape().dims(),
                                     {0, attrs_.key_heads_first ? 1 : 2, 3});
    results[2] = (Term(b_, results[2]).To(ElementType::kF32) + Term(b_, each)).To(a_.type).value();
    return b_.Tuple(results);
  }

 private:
  // Repeats `array` along its dimensions of size 1.
  Term Spread(Instruction* array, DimSpan dims) {
    const Dims varying = NonUnitDims(array->shape().dims());
    return {b_, b_.Broadcast(b_.Reshape(array, Permute(dims, varying)), dims, varying)};
  }

  Term Sum(Term x, DimSpan dimensions) {
    return {b_, b_.Reduce(Opcode::kAdd, x.value(), b_.Zeros(Shape::Scalar(ElementType::kF32)),
                          dimensions)};
  }

  // [batch, head, query], with size 1 where it repeats.
  Instruction* HiddenRows() {
    Dims dims = in_.mask->shape().dims();
    if (a_.band != Band()) dims = {dims[0], dims[1], a_.queries, a_.keys};
    const Shape positions(ElementType::kS32, dims);
    const Term distance = Term(b_, b_.Iota(positions, 3)) - Term(b_, b_.Iota(positions, 2));
    Term is_shown = Spread(in_.mask, dims);
    if (a_.band.lowest) is_shown = is_shown & (distance >= distance.Like(*a_.band.lowest));
    if (a_.band.highest) is_shown = is_shown & (distance.Like(*a_.band.highest) >= distance);
    return b_.Unary(Opcode::kNot, b_.Reduce(Opcode::kOr, is_shown.value(),
                                            b_.Integer(0, ElementType::kPred), {3}));
  }

  Term AlongOutput() {
    const Dims& rows = is_hidden_->shape().dims();
    Instruction* x = b_.Reshape(is_hidden_, Joined(rows, {1}));
    return Spread(attrs_.query_heads_first ? x : b_.Transpose(x, {0, 2, 1, 3}), OutputDims());
  }

  Term AlongStatistics() {
    return Spread(b_.Reshape(is_hidden_, Joined({1}, is_hidden_->shape().dims())),
                  {2, a_.batch, a_.heads, a_.queries});
  }

  // Of each key, in a hidden row.
  double HiddenWeight() const {
    return std::isinf(a_.hidden_score) ? std::numeric_limits<double>::quiet_NaN() : 1.0 / a_.keys;
  }

  Dims OutputDims() const {
    return HeadDims(attrs_.query_heads_first, a_.batch, a_.queries, a_.heads, a_.value_size);
  }

  // The output's, with its heads in groups, and those of them that the keys share.
  Dims GroupedDims() const {
    return attrs_.query_heads_first
               ? Dims{a_.batch, a_.key_heads, a_.group_size(), a_.queries, a_.value_size}
               : Dims{a_.batch, a_.queries, a_.key_heads, a_.group_size(), a_.value_size};
  }
  Dims KeyHeadDims() const { return {0, attrs_.query_heads_first ? 1 : 2, 4}; }

  Instruction* Call(const Instructions& saved) {
    const Dims dims = BiasDims(op_);
    const Term hiding(b_, b_.Splat(Shape(a_.type, dims), kHidingBias));
    const Term shown = in_.bias != nullptr ? Spread(in_.bias, dims) : hiding.Like(0);
    Instructions operands = {in_.query, in_.key, in_.value,
                             Select(Spread(in_.mask, dims), shown, hiding).value()};
    operands.insert(operands.end(), saved.begin(), saved.end());
    AttentionAttrs attrs = attrs_;
    attrs.has_mask = false;
    attrs.has_bias = attrs.bias_is_mild = true;
    attrs.hidden_score = -std::numeric_limits<double>::infinity();
    return b_.Op(op_.opcode(), op_.shape(), operands, attrs);
  }

  const Instruction& op_;
  const AttentionAttrs attrs_;
  const AttentionDescriptor a_;
  const AttentionOperands<Instruction*> in_;
  Builder b_;
  Instruction* const is_hidden_;
};

}  // namespace

Instruction* TurnMaskIntoBias(const Instruction& masked) {
  Unmasking unmasking(masked);
  return masked.Is(Opcode::kAttention) ? unmasking.Attend() : unmasking.Differentiate();
}

}  // namespace ferry
