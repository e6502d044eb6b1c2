#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

using enum Opcode;

constexpr TypeSet kBitTypes = {kIntegerTypes.kinds | TypeSet::Bit(TypeKind::kPred),
                               "pred or an integer type"};
constexpr TypeSet kNumberTypes = {kIntegerTypes.kinds | kInexactTypes.kinds, "a numeric type"};
constexpr TypeSet kSignedTypes = {TypeSet::Bit(TypeKind::kSigned) | kInexactTypes.kinds,
                                  "a signed, float or complex type"};
constexpr TypeSet kAnyType = {kBitTypes.kinds | kInexactTypes.kinds, "an array"};

ElementType SameType(ElementType type) { return type; }
ElementType PredType(ElementType /*type*/) { return ElementType::kPred; }

// All operands have one shape, of a type in `Types`.
template <const TypeSet& Types, ElementType (*ResultType)(ElementType) = SameType>
absl::Status CheckUniform(const Instruction& op) {
  const Shape& shape = op.operand(0)->shape();
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, 0, Types));
  for (int64_t i = 1; i < op.operand_count(); ++i) {
    FERRY_RETURN_IF_ERROR(ExpectOperand(op, i, shape, "like operand 0"));
  }
  if constexpr (ResultType == SameType) return ExpectResult(op, shape);
  return ExpectResult(op, Shape(ResultType(shape.type()), shape.dims()));
}

absl::Status CheckComplex(const Instruction& op) {
  const ElementType part = op.operand(0)->shape().type();
  if (part != ElementType::kF32 && part != ElementType::kF64) {
    return OperandMismatch(op, 0, "f32 or f64");
  }
  return CheckUniform<kFloatTypes, ComplexTypeOf>(op);
}

absl::Status CheckConvert(const Instruction& op) {
  if (!op.shape().is_array()) return ResultMismatch(op, "an array");
  return ExpectResult(op, Shape(op.shape().type(), op.operand(0)->shape().dims()));
}

absl::Status CheckSelect(const Instruction& op) {
  const Shape& shape = op.operand(1)->shape();
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 2, shape, "like operand 1"));
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 0, Shape(ElementType::kPred, shape.dims())));
  return ExpectResult(op, shape);
}

absl::Status CheckReducePrecision(const Instruction& op) {
  constexpr int64_t kMaxBits = 1024;  // More bits than the type has change nothing.
  const auto& attrs = op.attrs<ReducePrecisionAttrs>();
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "exponent_bits", attrs.exponent_bits, 1, kMaxBits));
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "mantissa_bits", attrs.mantissa_bits, 0, kMaxBits));
  return CheckUniform<kFloatTypes>(op);
}

}  // namespace

std::vector<Rule> ElementwiseRules() {
  std::vector<Rule> rules = {
      {kAbs, CheckUniform<kSignedTypes, RealTypeOf>},
      {kReal, CheckUniform<kInexactTypes, RealTypeOf>},
      {kImag, CheckUniform<kInexactTypes, RealTypeOf>},
      {kIsFinite, CheckUniform<kFloatTypes, PredType>},
      {kCompare, CheckUniform<kAnyType, PredType>},
      {kComplex, CheckComplex},
      {kConvert, CheckConvert},
      {kSelect, CheckSelect},
      {kReducePrecision, CheckReducePrecision},
  };
  const auto add = [&](OpcodeTrait types, auto* check) {
    for (const Opcode opcode : kOpcodes) {
      if (HasTrait(opcode, types)) rules.push_back({opcode, check});
    }
  };
  add(kOnAnyType, CheckUniform<kAnyType>);
  add(kOnNumbers, CheckUniform<kNumberTypes>);
  add(kOnBits, CheckUniform<kBitTypes>);
  add(kOnIntegers, CheckUniform<kIntegerTypes>);
  add(kOnFloats, CheckUniform<kFloatTypes>);
  add(kOnInexact, CheckUniform<kInexactTypes>);
  add(kOnSigned, CheckUniform<kSignedTypes>);
  add(kOnReals, CheckUniform<kRealTypes>);
  return rules;
}

}  // namespace ferry
