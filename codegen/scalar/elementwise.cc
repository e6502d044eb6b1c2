#include "ferry/codegen/scalar/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "ferry/codegen/scalar/float_math.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

int64_t SignBit(Value bits) { return INT64_MIN >> (64 - BitWidth(bits.scalar())); }

bool HasSignBit(ElementType type) { return IsFloat(type) && type != ElementType::kF8E8M0FNU; }

// The operations that integers and floats share. Null for any other.
Value Arithmetic(Opcode opcode, ValueSpan x) {
  switch (opcode) {
    case Opcode::kAdd:
      return x[0] + x[1];
    case Opcode::kSubtract:
      return x[0] - x[1];
    case Opcode::kMultiply:
      return x[0] * x[1];
    case Opcode::kMaximum:
      return Max(x[0], x[1]);
    case Opcode::kMinimum:
      return Min(x[0], x[1]);
    case Opcode::kClamp:
      return Min(Max(x[1], x[0]), x[2]);
    default:
      return {};
  }
}

// x / 0 has all bits set, and x % 0 is x. The least number over -1 wraps to itself.
Value DivideIntegers(Opcode opcode, Value x, Value y, bool is_signed) {
  const Value by_zero = Eq(y, 0);
  const Value traps = is_signed ? by_zero | (Eq(x, SignBit(x)) & Eq(y, -1)) : by_zero;
  const Value divisor = Select(traps, 1, y);
  if (opcode == Opcode::kDivide) {
    return Select(by_zero, -1, is_signed ? SignedDivide(x, divisor) : x / divisor);
  }
  return Select(by_zero, x, is_signed ? SignedRemainder(x, divisor) : x % divisor);
}

// By squaring. A negative power truncates to 0, unless the base is 1 or -1.
Value IntegerPower(Value base, Value exponent, bool is_signed) {
  KernelBuilder& b = base.builder();
  const int64_t lanes = std::max(base.lanes(), exponent.lanes());
  const Value power = b.While(
      {b.Int({base.scalar(), lanes}, 1), base, exponent},
      [](ValueSpan carried) { return AnyLane(Ne(carried[2], 0)); },
      [](ValueSpan carried) {
        const Value product = carried[0];
        const Value square = carried[1];
        const Value rest = carried[2];
        return Values{Select(Ne(rest & 1, 0), product * square, product), square * square,
                      rest >> 1};
      })[0];
  return is_signed ? Select((exponent < 0) & Ne(base, 1) & Ne(base, -1), 0, power) : power;
}

Value MultiplyHigh(Value x, Value y, bool is_signed) {
  const int width = BitWidth(x.scalar());
  if (width < 64) {
    const auto widen = is_signed ? SignedCast : UnsignedCast;
    const Scalar wide = IntegerOfWidth(2 * width);
    return UnsignedCast(widen(x, wide) * widen(y, wide) >> width, x.scalar());
  }
  // By halves, none of whose sums overflows.
  const auto low = [](Value value) { return value & int64_t{0xFFFFFFFF}; };
  const Value first = (x >> 32) * low(y) + (low(x) * low(y) >> 32);
  const Value second = low(x) * (y >> 32) + low(first);
  const Value high = (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32);
  return is_signed ? high - (SignedShiftRight(x, 63) & y) - (SignedShiftRight(y, 63) & x) : high;
}

Value IntegerOp(Opcode opcode, ValueSpan x, bool is_signed) {
  KernelBuilder& b = x[0].builder();
  const int width = BitWidth(x[0].scalar());
  switch (opcode) {
    case Opcode::kAbs:
      return is_signed ? Max(x[0], -x[0]) : x[0];
    case Opcode::kNegate:
      return -x[0];
    case Opcode::kSign:
      return is_signed ? Max(Min(x[0], 1), -1) : UnsignedMin(x[0], 1);
    case Opcode::kNot:
      return ~x[0];
    case Opcode::kAnd:
      return x[0] & x[1];
    case Opcode::kOr:
      return x[0] | x[1];
    case Opcode::kXor:
      return x[0] ^ x[1];
    case Opcode::kCountLeadingZeros:
      return b.Apply(Primitive::kCountLeadingZeros, x);
    case Opcode::kPopcnt:
      return b.Apply(Primitive::kPopulationCount, x);
    case Opcode::kShiftLeft:
      return Select(UnsignedLess(x[1], width), x[0] << x[1], 0);
    case Opcode::kShiftRightLogical:
      return Select(UnsignedLess(x[1], width), x[0] >> x[1], 0);
    case Opcode::kShiftRightArithmetic:
      return SignedShiftRight(x[0], UnsignedMin(x[1], width - 1));
    case Opcode::kMultiplyHigh:
      return MultiplyHigh(x[0], x[1], is_signed);
    case Opcode::kDivide:
    case Opcode::kRemainder:
      return DivideIntegers(opcode, x[0], x[1], is_signed);
    case Opcode::kPower:
      return IntegerPower(x[0], x[1], is_signed);
    default:
      break;
  }
  if (!is_signed) {
    if (opcode == Opcode::kMaximum) return UnsignedMax(x[0], x[1]);
    if (opcode == Opcode::kMinimum) return UnsignedMin(x[0], x[1]);
    if (opcode == Opcode::kClamp) return UnsignedMin(UnsignedMax(x[1], x[0]), x[2]);
  }
  if (width == 1 && opcode == Opcode::kAdd) return x[0] | x[1];
  return Arithmetic(opcode, x);
}

// Adding exactly a half would carry the number just below it over to 1.
Value RoundHalfAway(Value x) {
  KernelBuilder& b = x.builder();
  const double nearly_half =
      x.scalar() == Scalar::kF32 ? std::nextafter(0.5F, 0.0F) : std::nextafter(0.5, 0.0);
  const Value nudge = b.Apply(Primitive::kCopySign, {b.Float(x.type(), nearly_half), x});
  return b.Apply(Primitive::kTruncate, {x + nudge});
}

Value WideFloatOp(Opcode opcode, ValueSpan x, ElementType type) {
  KernelBuilder& b = x[0].builder();
  if (HasTrait(opcode, kExpensive)) return EmitFloatMath(opcode, x, type);
  switch (opcode) {
    case Opcode::kAbs:
      return b.Apply(Primitive::kAbs, x);
    case Opcode::kNegate:
      return -x[0];
    case Opcode::kFma:
      return b.Apply(Primitive::kFma, x);
    case Opcode::kCeil:
      return b.Apply(Primitive::kCeil, x);
    case Opcode::kFloor:
      return b.Apply(Primitive::kFloor, x);
    case Opcode::kRoundNearestEven:
      return b.Apply(Primitive::kRoundEven, x);
    case Opcode::kRoundNearestAfz:
      return RoundHalfAway(x[0]);
    case Opcode::kSign:
      return Select((x[0] < 0) | (x[0] > 0),
                    b.Apply(Primitive::kCopySign, {b.Float(x[0].type(), 1), x[0]}), x[0]);
    default:
      return Arithmetic(opcode, x);
  }
}

// What a float of under 32 bits can do without being widened, or null.
Value NarrowFloatOp(Opcode opcode, ElementSpan operands) {
  const Value bits = operands[0].value;
  if (opcode == Opcode::kAbs) return bits & ~SignBit(bits);
  if (opcode == Opcode::kNegate) return bits ^ SignBit(bits);
  // NVIDIA computes on two at once. With no more than half of f32's digits, rounding by way of
  // f32 gives the same result.
  const Target& target = bits.builder().target();
  const std::optional<Scalar> native = NativeScalar(target, operands[0].type);
  if (target.kind != Target::Kind::kNvidia || !native) return {};
  Values x;
  for (const Element& operand : operands) {
    x.push_back(Bitcast(operand.value, {*native, operand.lanes()}));
  }
  const Value result = Arithmetic(opcode, x);
  return result ? Bitcast(result, {Scalar::kI16, result.lanes()}) : result;
}

Value FloatOp(Opcode opcode, ElementSpan operands) {
  const ElementType type = operands[0].type;
  if (ByteWidth(type) < 4 && HasSignBit(type)) {
    if (const Value result = NarrowFloatOp(opcode, operands)) return result;
  }
  Values x;
  for (const Element& operand : operands) x.push_back(Widen(operand));
  const Value result = WideFloatOp(opcode, x, type);
  return result ? Round(result, type).value : result;
}

// A value whose signed or floating-point order is that of the element.
Value OrderKey(const Element& element, bool total_order) {
  if (IsFloat(element.type) && !total_order) return Widen(element);
  const Value bits = ToBits(element);
  if (HasSignBit(element.type)) return Select(bits < 0, bits ^ ~SignBit(bits), bits);
  return IsSigned(element.type) ? bits : bits ^ SignBit(bits);
}

Value Compare(const CompareAttrs& attrs, const Element& lhs, const Element& rhs) {
  const Value x = OrderKey(lhs, attrs.total_order);
  const Value y = OrderKey(rhs, attrs.total_order);
  switch (attrs.direction) {
    case Comparison::kEq:
      return Eq(x, y);
    case Comparison::kNe:
      return Ne(x, y);
    case Comparison::kLt:
      return x < y;
    case Comparison::kLe:
      return x <= y;
    case Comparison::kGt:
      return x > y;
    case Comparison::kGe:
      return x >= y;
  }
  return {};
}

// Null if the operation is not defined on the operands' type.
Value RealOp(const Instruction& instruction, ElementSpan operands) {
  const Element& x = operands[0];
  switch (instruction.opcode()) {
    case Opcode::kBitcastConvert:
      return FromBits(ToBits(x), instruction.shape().type()).value;
    case Opcode::kCompare:
      return Compare(instruction.attrs<CompareAttrs>(), x, operands[1]);
    case Opcode::kIsFinite:
      return x.value.builder().Apply(Primitive::kAbs, {Widen(x)}) <
             std::numeric_limits<double>::infinity();
    case Opcode::kReducePrecision: {
      const auto& attrs = instruction.attrs<ReducePrecisionAttrs>();
      return ReducePrecision(x, attrs.exponent_bits, attrs.mantissa_bits).value;
    }
    default:
      if (IsFloat(x.type)) return FloatOp(instruction.opcode(), operands);
      return IntegerOp(instruction.opcode(), Flatten(operands), IsSigned(x.type));
  }
}

}  // namespace

Element EmitElementwise(const Instruction& instruction, ElementSpan operands) {
  const Element& x = operands[0];
  KernelBuilder& b = x.value.builder();
  const ElementType type = instruction.shape().type();
  const int64_t lanes = std::ranges::max(operands, {}, &Element::lanes).lanes();
  switch (instruction.opcode()) {
    case Opcode::kSelect:
      return Select(x.value, operands[1], operands[2]);
    case Opcode::kConvert:
      return Convert(x, type);
    case Opcode::kComplex:
      return {type, Splat(x.value, lanes), Splat(operands[1].value, lanes)};
    case Opcode::kReal:
      return {type, x.value};
    case Opcode::kImag:
      return x.imaginary ? Element{type, x.imaginary} : ZeroElement(b, type, lanes);
    default:
      break;
  }
  const bool is_real = !IsComplex(x.type) && !IsComplex(type);
  if (const Value result = is_real ? RealOp(instruction, operands) : Value()) return {type, result};
  b.Fail(ErrorAt(
      instruction,
      Cat("no kernel computes '", Spelling(instruction.opcode()), "' on ", Spelling(x.type)),
      absl::StatusCode::kUnimplemented));
  return ZeroElement(b, type, lanes);
}

Elements EmitCall(const Computation& computation, ElementSpan arguments) {
  KernelBuilder& b = arguments[0].value.builder();
  const int64_t lanes = std::ranges::max(arguments, {}, &Element::lanes).lanes();
  absl::flat_hash_map<const Instruction*, Element> values;
  Elements results;
  for (const Instruction* instruction : computation.PostOrder()) {
    Elements operands;
    for (const Instruction* operand : instruction->operands())
      operands.push_back(values.at(operand));
    if (instruction->Is(Opcode::kParameter)) {
      values[instruction] = arguments[instruction->parameter_number()];
    } else if (instruction->Is(Opcode::kConstant)) {
      values[instruction] = ConstantElement(b, instruction->literal());
    } else if (instruction->Is(Opcode::kTuple) && instruction->is_root()) {
      results = operands;
    } else {
      FERRY_CHECK(instruction->Has(kElementwise) || instruction->Is(Opcode::kBitcastConvert));
      values[instruction] = EmitElementwise(*instruction, operands);
    }
  }
  if (results.empty()) results = {values.at(computation.root())};
  for (Element& result : results) result = Splat(result, lanes);
  return results;
}

}  // namespace ferry
