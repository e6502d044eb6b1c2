#include "ferry/ir/integer_ops.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr std::array kOperations = {
    Opcode::kAdd,     Opcode::kSubtract, Opcode::kMultiply, Opcode::kDivide, Opcode::kRemainder,
    Opcode::kMinimum, Opcode::kMaximum,  Opcode::kClamp,    Opcode::kNegate, Opcode::kSign,
    Opcode::kAnd,     Opcode::kOr,       Opcode::kXor,      Opcode::kNot,    Opcode::kCompare,
    Opcode::kSelect,  Opcode::kConvert};

template <typename Int>
bool Compare(Comparison comparison, Int a, Int b) {
  switch (comparison) {
    case Comparison::kEq:
      return a == b;
    case Comparison::kNe:
      return a != b;
    case Comparison::kLt:
      return a < b;
    case Comparison::kLe:
      return a <= b;
    case Comparison::kGt:
      return a > b;
    case Comparison::kGe:
      return a >= b;
  }
  return false;
}

// Arithmetic that can overflow is done unsigned, where it wraps.
template <typename Int>
uint64_t Evaluate(Opcode opcode, Comparison comparison, Int a, Int b, Int c) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool by_minus_one = std::is_signed_v<Int> && b == static_cast<Int>(-1);
  switch (opcode) {
    case Opcode::kAdd:
      return x + y;
    case Opcode::kSubtract:
      return x - y;
    case Opcode::kMultiply:
      return x * y;
    case Opcode::kDivide:
      if (b == 0) return ~uint64_t{0};
      return by_minus_one ? 0 - x : a / b;
    case Opcode::kRemainder:
      if (b == 0) return x;
      return by_minus_one ? 0 : a % b;
    case Opcode::kMinimum:
      return std::min(a, b);
    case Opcode::kMaximum:
      return std::max(a, b);
    case Opcode::kClamp:
      return std::min(std::max(a, b), c);
    case Opcode::kNegate:
      return 0 - x;
    case Opcode::kSign:
      return int64_t{a > 0} - int64_t{a < 0};
    case Opcode::kAnd:
      return x & y;
    case Opcode::kOr:
      return x | y;
    case Opcode::kXor:
      return x ^ y;
    case Opcode::kNot:
      return ~x;
    case Opcode::kCompare:
      return Compare(comparison, a, b);
    case Opcode::kSelect:
      return a != 0 ? b : c;
    default:
      FERRY_CHECK(opcode == Opcode::kConvert);
      return x;
  }
}

}  // namespace

int64_t WrapTo(ElementType type, int64_t value) {
  if (type == ElementType::kPred) return value != 0 ? 1 : 0;
  const int unused_bits = 64 - BitWidth(type);
  const uint64_t shifted = static_cast<uint64_t>(value) << unused_bits;
  return IsSigned(type) ? static_cast<int64_t>(shifted) >> unused_bits
                        : static_cast<int64_t>(shifted >> unused_bits);
}

bool IsIntegerOperation(Opcode opcode) {
  return std::ranges::find(kOperations, opcode) != kOperations.end();
}

int64_t EvaluateIntegerOperation(Opcode opcode, Comparison comparison, ElementType operand_type,
                                 ElementType result_type, absl::Span<const int64_t> operands) {
  std::array<int64_t, 3> x = {};
  std::ranges::copy(operands, x.begin());
  if (opcode == Opcode::kNot && result_type == ElementType::kPred) return 1 - x[0];
  const uint64_t result = IsSigned(operand_type)
                              ? Evaluate<int64_t>(opcode, comparison, x[0], x[1], x[2])
                              : Evaluate<uint64_t>(opcode, comparison, x[0], x[1], x[2]);
  return WrapTo(result_type, static_cast<int64_t>(result));
}

int64_t ClampStart(ElementType type, int64_t start, int64_t highest) {
  if (start < 0) return IsSigned(type) ? 0 : highest;
  return std::min(start, highest);
}

}  // namespace ferry
