// Batch normalisation, and numbers drawn from a distribution.

#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// Operand 0 is the batch, and a gradient's last operand is like it. All else has a number for each
// feature, in one float type.
absl::Status CheckBatchNorm(const Instruction& op) {
  const Shape& batch = op.operand(0)->shape();
  const int64_t feature = op.attrs<BatchNormAttrs>().feature_index;
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, 0, kFloatTypes));
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, 1, kFloatTypes));
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "feature_index", feature, 0, batch.rank() - 1));
  const Shape features(op.operand(1)->shape().type(), {batch.dim(feature)});
  for (int64_t i = 1; i < op.operand_count(); ++i) {
    FERRY_RETURN_IF_ERROR(op.Is(Opcode::kBatchNormGrad) && i == 4
                              ? ExpectOperand(op, i, batch, "like operand 0")
                              : ExpectOperand(op, i, features, "(one for each feature)"));
  }
  return ExpectResult(
      op, op.Is(Opcode::kBatchNormInference) ? batch : Shape::Tuple({batch, features, features}));
}

absl::Status CheckRng(const Instruction& op) {
  constexpr TypeSet kCountableTypes = {kRealTypes.kinds | TypeSet::Bit(TypeKind::kPred),
                                       "pred, an integer or a float type"};
  const bool is_normal = op.attrs<RngAttrs>().distribution == RngDistribution::kNormal;
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, 0, is_normal ? kFloatTypes : kCountableTypes));
  const ElementType type = op.operand(0)->shape().type();
  for (const int64_t i : {0, 1}) FERRY_RETURN_IF_ERROR(ExpectOperand(op, i, Shape::Scalar(type)));
  return ExpectResult(op, Shape(type, op.shape().dims()));
}

absl::Status CheckRngState(const Instruction& op) {
  return ExpectResult(op, Shape(ElementType::kU64, {2}));
}

}  // namespace

std::vector<Rule> StatisticsRules() {
  return {
      {Opcode::kBatchNormInference, CheckBatchNorm},  {Opcode::kBatchNormTraining, CheckBatchNorm},
      {Opcode::kBatchNormGrad, CheckBatchNorm},       {Opcode::kRng, CheckRng},
      {Opcode::kRngGetAndUpdateState, CheckRngState},
  };
}

}  // namespace ferry
