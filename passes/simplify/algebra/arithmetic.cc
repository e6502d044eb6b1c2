// Identities of elementwise arithmetic that hold for every value, NaN and signed zeros included.
#include <cmath>
#include <limits>
#include <optional>

#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// `x op identity` is `x`. Complex types have none of these: (inf + 0i) * 1 has a NaN in it.
struct Identity {
  Opcode opcode;
  std::optional<double> for_floats;
  std::optional<double> for_integers;
  std::optional<double> for_preds;
};

// Adding +0.0 would turn -0.0 into +0.0.
constexpr Identity kIdentities[] = {
    {Opcode::kAdd, -0.0, 0, {}},
    {Opcode::kSubtract, 0.0, 0, {}},
    {Opcode::kMultiply, 1, 1, {}},
    {Opcode::kDivide, 1, 1, {}},
    {Opcode::kMaximum, -kInfinity, {}, 0},
    {Opcode::kMinimum, kInfinity, {}, 1},
    {Opcode::kAnd, {}, -1, 1},
    {Opcode::kOr, {}, 0, 0},
    {Opcode::kXor, {}, 0, 0},
    {Opcode::kShiftLeft, {}, 0, {}},
    {Opcode::kShiftRightArithmetic, {}, 0, {}},
    {Opcode::kShiftRightLogical, {}, 0, {}},
};

bool IsSplatOf(const Instruction& x, std::optional<double> wanted) {
  if (!wanted.has_value()) return false;
  const std::optional<double> value = RealSplat(x);
  return value.has_value() && *value == *wanted && std::signbit(*value) == std::signbit(*wanted);
}

Instruction* DropIdentity(const Instruction& x) {
  const ElementType type = x.shape().type();
  for (const Identity& row : kIdentities) {
    if (!x.Is(row.opcode)) continue;
    const std::optional<double> identity = IsFloat(type)     ? row.for_floats
                                           : IsInteger(type) ? row.for_integers
                                                             : row.for_preds;
    if (IsSplatOf(*x.operand(1), identity)) return x.operand(0);
    if (x.Has(kCommutative) && IsSplatOf(*x.operand(0), identity)) return x.operand(1);
  }
  return nullptr;
}

// Exact if the divisor is a power of two, and it and its reciprocal are normal numbers.
Instruction* MultiplyByReciprocal(const Instruction& divide, Builder& b) {
  const ElementType type = divide.shape().type();
  const std::optional<double> divisor = RealSplat(*divide.operand(1));
  if (!IsFloat(type) || !divisor.has_value()) return nullptr;
  int exponent = 0;
  const int max_exponent = (1 << (InfoOf(type).exponent_bits - 1)) - 2;
  if (std::abs(std::frexp(*divisor, &exponent)) != 0.5 || std::abs(exponent - 1) > max_exponent) {
    return nullptr;
  }
  return b.Binary(Opcode::kMultiply, divide.operand(0), b.Splat(divide.shape(), 1 / *divisor));
}

bool HoldsEveryValue(ElementType wide, ElementType narrow) {
  if (IsFloat(wide) && IsFloat(narrow)) {
    return InfoOf(wide).exponent_bits >= InfoOf(narrow).exponent_bits &&
           InfoOf(wide).mantissa_bits >= InfoOf(narrow).mantissa_bits;
  }
  return IsInteger(wide) && InfoOf(wide).kind == InfoOf(narrow).kind &&
         BitWidth(wide) >= BitWidth(narrow);
}

Instruction* SimplifyConvert(const Instruction& convert, Builder& b) {
  Instruction* x = convert.operand(0);
  const ElementType type = convert.shape().type();
  if (x->shape().type() == type) return x;
  const bool widened = IsOnDevice(*x, Opcode::kConvert) &&
                       HoldsEveryValue(x->shape().type(), x->operand(0)->shape().type());
  return widened ? b.Convert(x->operand(0), type) : nullptr;
}

Instruction* SimplifySelect(const Instruction& select) {
  if (select.operand(1) == select.operand(2)) return select.operand(1);
  const std::optional<double> predicate = RealSplat(*select.operand(0));
  return predicate.has_value() ? select.operand(*predicate != 0 ? 1 : 2) : nullptr;
}

}  // namespace

Instruction* SimplifyArithmetic(Instruction& x, Builder& b) {
  if (Instruction* operand = DropIdentity(x)) return operand;
  switch (x.opcode()) {
    case Opcode::kDivide:
      return MultiplyByReciprocal(x, b);
    case Opcode::kConvert:
      return SimplifyConvert(x, b);
    case Opcode::kBitcastConvert:
      return x.operand(0)->shape().type() == x.shape().type() ? x.operand(0) : nullptr;
    case Opcode::kSelect:
      return SimplifySelect(x);
    case Opcode::kNegate:
    case Opcode::kNot:
      return IsOnDevice(*x.operand(0), x.opcode()) ? x.operand(0)->operand(0) : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace ferry
