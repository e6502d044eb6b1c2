#include <array>
#include <cmath>
#include <functional>

#include "ferry/ir/integer_ops.h"
#include "ferry/ir/interpreter/operations.h"
#include "ferry/ir/interpreter/scalar_functions.h"

namespace ferry::interpreter {
namespace {

// Unordered elements, which NaN makes, are neither less, equal nor greater.
bool Holds(Comparison direction, bool less, bool equal, bool greater) {
  const std::array outcomes = {equal, !equal, less, less || equal, greater, greater || equal};
  return outcomes[static_cast<size_t>(direction)];
}

template <typename Wide, typename Order>
Literal CompareAll(Comparison direction, const std::vector<Wide>& x, const std::vector<Wide>& y,
                   DimSpan dims, Order less) {
  std::vector<uint64_t> result(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    result[i] = Holds(direction, less(x[i], y[i]), x[i] == y[i], less(y[i], x[i]));
  }
  return Narrow(result, Shape(ElementType::kPred, dims));
}

Literal Compare(const CompareAttrs& attrs, const Literal& x, const Literal& y) {
  const ElementType type = x.shape().type();
  const Dims& dims = x.shape().dims();
  if (IsComplex(type)) {
    return CompareAll(attrs.direction, Widen<Complex>(x), Widen<Complex>(y), dims, Less);
  }
  if (IsFloat(type) && !attrs.total_order) {
    return CompareAll(attrs.direction, Widen<double>(x), Widen<double>(y), dims, std::less<>());
  }
  return CompareAll(attrs.direction, TotalOrderKeys(x), TotalOrderKeys(y), dims, std::less<>());
}

Literal Select(const Literal& predicate, const Literal& on_true, Literal on_false) {
  const absl::Span<const std::byte> chosen = predicate.bytes();
  Positions positions(chosen.size());
  for (int64_t i = 0; i < chosen.size(); ++i) {
    positions[i] = chosen[i] != std::byte{0} ? i : kNowhere;
  }
  Put(on_false, positions, on_true);
  return on_false;
}

Literal IsFinite(const Literal& x) {
  std::vector<uint64_t> result;
  for (const double value : Widen<double>(x)) result.push_back(std::isfinite(value));
  return Narrow(result, x.shape().WithType(ElementType::kPred));
}

template <typename Wide, typename Function>
Literal ApplyToAll(Function function, LiteralSpan operands, ElementType result_type) {
  std::vector<Wide> x = Widen<Wide>(operands[0]);
  if (operands.size() == 1) {
    for (Wide& value : x) value = function(value, Wide{});
  } else {
    const std::vector<Wide> y = Widen<Wide>(operands[1]);
    for (size_t i = 0; i < x.size(); ++i) x[i] = function(x[i], y[i]);
  }
  return Narrow(x, operands[0].shape().WithType(result_type));
}

Literal Arithmetic(Opcode opcode, LiteralSpan operands, ElementType result_type) {
  const ElementType type = operands[0].shape().type();
  if (IsComplex(type) || IsComplex(result_type)) {
    return ApplyToAll<Complex>(FindComplexFunction(opcode), operands, result_type);
  }
  if (IsFloat(type)) return ApplyToAll<double>(FindRealFunction(opcode), operands, result_type);
  const IntegerFunction own = FindIntegerFunction(opcode);
  const auto function = [&](uint64_t x, uint64_t y) -> uint64_t {
    if (own != nullptr) return own(x, y, type);
    return EvaluateIntegerOperation(opcode, Comparison::kEq, type, type,
                                    {static_cast<int64_t>(x), static_cast<int64_t>(y)});
  };
  return ApplyToAll<uint64_t>(function, operands, result_type);
}

// Narrower types are rounded by way of f32.
Literal FusedMultiplyAdd(LiteralSpan operands) {
  std::vector<double> x = Widen<double>(operands[0]);
  const std::vector<double> y = Widen<double>(operands[1]);
  const std::vector<double> z = Widen<double>(operands[2]);
  const Shape& shape = operands[0].shape();
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = shape.type() == ElementType::kF64
               ? std::fma(x[i], y[i], z[i])
               : std::fma(static_cast<float>(x[i]), static_cast<float>(y[i]),
                          static_cast<float>(z[i]));
  }
  return Narrow(x, shape);
}

Literals BroadcastScalars(LiteralSpan operands) {
  Dims dims;
  for (const Literal& operand : operands) {
    if (operand.shape().rank() > 0) dims = operand.shape().dims();
  }
  Literals arrays;
  for (const Literal& operand : operands) {
    arrays.push_back(operand.shape().dims() == dims ? operand : Fill(operand, dims));
  }
  return arrays;
}

}  // namespace

Literal Elementwise(const Instruction& op, LiteralSpan operands) {
  const Literals x = BroadcastScalars(operands);
  const ElementType type = op.shape().type();
  switch (op.opcode()) {
    case Opcode::kConvert:
      return Convert(x[0], type);
    case Opcode::kReducePrecision:
      return ReducePrecision(x[0], op.attrs<ReducePrecisionAttrs>());
    case Opcode::kIsFinite:
      return IsFinite(x[0]);
    case Opcode::kCompare:
      return Compare(op.attrs<CompareAttrs>(), x[0], x[1]);
    case Opcode::kSelect:
      return Select(x[0], x[1], x[2]);
    case Opcode::kFma:
      return FusedMultiplyAdd(x);
    case Opcode::kClamp:
      return Arithmetic(Opcode::kMinimum, {Arithmetic(Opcode::kMaximum, {x[0], x[1]}, type), x[2]},
                        type);
    default:
      return Arithmetic(op.opcode(), x, type);
  }
}

}  // namespace ferry::interpreter
