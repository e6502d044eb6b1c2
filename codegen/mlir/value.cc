// Arithmetic and lane movement, in the arith and vector dialects.
#include "ferry/codegen/mlir/value.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ferry/codegen/mlir/builder_state.h"
#include "ferry/support/status.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace ferry {
namespace {

namespace arith = mlir::arith;
namespace vector = mlir::vector;
using State = KernelBuilder::State;

State& StateOf(Value value) { return value.builder().state(); }

Scalar ScalarOf(mlir::Type type) {
  if (type.isInteger()) return IntegerOfWidth(static_cast<int>(type.getIntOrFloatBitWidth()));
  if (type.isF16()) return Scalar::kF16;
  if (type.isBF16()) return Scalar::kBF16;
  if (type.isF32()) return Scalar::kF32;
  return type.isF64() ? Scalar::kF64 : Scalar::kPointer;
}

Value SplatConstant(State& state, mlir::TypedAttr scalar, ValueType type) {
  if (type.lanes == 1) return state.Constant(scalar);
  const auto vector_type = mlir::cast<mlir::ShapedType>(state.TypeOf(type));
  return state.Constant(mlir::DenseElementsAttr::get(vector_type, mlir::Attribute(scalar)));
}

// The operands as values of one type.
std::pair<Value, Value> Unify(Operand a, Operand b) {
  const Value left = a.Like(b.value());
  const Value right = b.Like(left);
  FERRY_CHECK(left.scalar() == right.scalar());
  const int64_t lanes = std::max(left.lanes(), right.lanes());
  return {Splat(left, lanes), Splat(right, lanes)};
}

template <typename IntegerOp, typename FloatOp = IntegerOp>
Value Binary(Operand a, Operand b) {
  const auto [left, right] = Unify(a, b);
  State& state = StateOf(left);
  return IsFloat(left.scalar()) ? state.Fold<FloatOp>(Unwrap(left), Unwrap(right))
                                : state.Fold<IntegerOp>(Unwrap(left), Unwrap(right));
}

Value Compare(arith::CmpIPredicate integers, arith::CmpFPredicate floats, Operand a, Operand b) {
  const auto [left, right] = Unify(a, b);
  State& state = StateOf(left);
  return IsFloat(left.scalar()) ? state.Fold<arith::CmpFOp>(floats, Unwrap(left), Unwrap(right))
                                : state.Fold<arith::CmpIOp>(integers, Unwrap(left), Unwrap(right));
}

template <typename Op>
Value CastWith(Value value, ValueType to) {
  State& state = StateOf(value);
  return state.Fold<Op>(state.TypeOf(to), Unwrap(value));
}

template <typename Extend, typename ToFloat, typename FromFloat>
Value Cast(Value value, Scalar scalar) {
  const Scalar from = value.scalar();
  if (from == scalar) return value;
  const ValueType to(scalar, value.lanes());
  if (IsFloat(from) != IsFloat(scalar)) {
    return IsFloat(from) ? CastWith<FromFloat>(value, to) : CastWith<ToFloat>(value, to);
  }
  if (BitWidth(from) > BitWidth(scalar)) {
    return IsFloat(from) ? CastWith<arith::TruncFOp>(value, to)
                         : CastWith<arith::TruncIOp>(value, to);
  }
  if (!IsFloat(from)) return CastWith<Extend>(value, to);
  if (BitWidth(from) < BitWidth(scalar)) return CastWith<arith::ExtFOp>(value, to);
  return SignedCast(SignedCast(value, Scalar::kF32), scalar);  // Between f16 and bf16.
}

Value Lane(Value a, Value b, int64_t lane) {
  return lane < a.lanes() ? Extract(a, lane) : Extract(b, lane - a.lanes());
}

llvm::SmallVector<int64_t> LaneRange(int64_t first, int64_t count) {
  llvm::SmallVector<int64_t> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return lanes;
}

}  // namespace

int BitWidth(Scalar scalar) {
  constexpr std::array kWidths = {1, 8, 16, 32, 64, 16, 16, 32, 64, 64};
  return kWidths[static_cast<size_t>(scalar)];
}

Scalar IntegerOfWidth(int bits) {
  for (const Scalar scalar : {Scalar::kI1, Scalar::kI8, Scalar::kI16, Scalar::kI32}) {
    if (BitWidth(scalar) == bits) return scalar;
  }
  FERRY_CHECK(bits == 64);
  return Scalar::kI64;
}

mlir::Type State::TypeOf(ValueType type) {
  if (type.lanes > 1) return mlir::VectorType::get({type.lanes}, TypeOf(type.scalar));
  switch (type.scalar) {
    case Scalar::kF16:
      return builder.getF16Type();
    case Scalar::kBF16:
      return builder.getBF16Type();
    case Scalar::kF32:
      return builder.getF32Type();
    case Scalar::kF64:
      return builder.getF64Type();
    case Scalar::kPointer:
      return mlir::LLVM::LLVMPointerType::get(&context);
    default:
      return builder.getIntegerType(BitWidth(type.scalar));
  }
}

Value State::Wrap(mlir::Value value) {
  const auto vector_type = mlir::dyn_cast<mlir::VectorType>(value.getType());
  const ValueType type =
      vector_type ? ValueType(ScalarOf(vector_type.getElementType()), vector_type.getNumElements())
                  : ScalarOf(value.getType());
  return {&owner, value.getAsOpaquePointer(), type};
}

Value State::Constant(mlir::TypedAttr value) {
  mlir::Value& constant = constants[value];
  if (!constant) {
    const mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(entry);
    constant = Create<arith::ConstantOp>(value);
  }
  return Wrap(constant);
}

Value State::FoldOrKeep(mlir::Operation* op) {
  llvm::SmallVector<mlir::OpFoldResult, 1> results;
  // A fold without a result has only rewritten the operation, which may now fold further.
  while (mlir::succeeded(op->fold(results)) && results.empty()) {
  }
  Value folded;
  if (!results.empty()) {
    if (const auto value = mlir::dyn_cast<mlir::Value>(results[0])) {
      folded = Wrap(value);
    } else if (const auto constant =
                   mlir::dyn_cast<mlir::TypedAttr>(mlir::cast<mlir::Attribute>(results[0]))) {
      folded = Constant(constant);
    }
  }
  if (!folded) return Wrap(op->getResult(0));
  op->erase();
  return folded;
}

Value KernelBuilder::Int(ValueType type, int64_t value) {
  if (IsFloat(type.scalar)) return Float(type, static_cast<double>(value));
  const llvm::APInt bits = llvm::APInt(64, value).trunc(BitWidth(type.scalar));
  return SplatConstant(*state_, mlir::IntegerAttr::get(state_->TypeOf(type.scalar), bits), type);
}

Value KernelBuilder::Float(ValueType type, double value) {
  FERRY_CHECK(IsFloat(type.scalar));
  return SplatConstant(*state_, mlir::FloatAttr::get(state_->TypeOf(type.scalar), value), type);
}

Value KernelBuilder::Zero(ValueType type) { return Int(type, 0); }

Value KernelBuilder::Iota(ValueType type) {
  Values lanes;
  for (int64_t lane = 0; lane < type.lanes; ++lane) lanes.push_back(Int(type.scalar, lane));
  return FromLanes(lanes);
}

Value Operand::Like(Value other) const {
  if (value_) return value_;
  FERRY_CHECK(other);
  return real_ ? other.builder().Float(other.type(), *real_)
               : other.builder().Int(other.type(), integer_);
}

Value operator+(Operand a, Operand b) { return Binary<arith::AddIOp, arith::AddFOp>(a, b); }
Value operator-(Operand a, Operand b) { return Binary<arith::SubIOp, arith::SubFOp>(a, b); }
Value operator*(Operand a, Operand b) { return Binary<arith::MulIOp, arith::MulFOp>(a, b); }
Value operator/(Operand a, Operand b) { return Binary<arith::DivUIOp, arith::DivFOp>(a, b); }
Value operator%(Operand a, Operand b) { return Binary<arith::RemUIOp>(a, b); }
Value operator&(Operand a, Operand b) { return Binary<arith::AndIOp>(a, b); }
Value operator|(Operand a, Operand b) { return Binary<arith::OrIOp>(a, b); }
Value operator^(Operand a, Operand b) { return Binary<arith::XOrIOp>(a, b); }
Value operator<<(Operand a, Operand b) { return Binary<arith::ShLIOp>(a, b); }
Value operator>>(Operand a, Operand b) { return Binary<arith::ShRUIOp>(a, b); }
Value SignedDivide(Operand a, Operand b) { return Binary<arith::DivSIOp>(a, b); }
Value SignedRemainder(Operand a, Operand b) { return Binary<arith::RemSIOp>(a, b); }
Value SignedShiftRight(Operand a, Operand b) { return Binary<arith::ShRSIOp>(a, b); }
Value Min(Operand a, Operand b) { return Binary<arith::MinSIOp, arith::MinimumFOp>(a, b); }
Value Max(Operand a, Operand b) { return Binary<arith::MaxSIOp, arith::MaximumFOp>(a, b); }
Value UnsignedMin(Operand a, Operand b) { return Binary<arith::MinUIOp>(a, b); }
Value UnsignedMax(Operand a, Operand b) { return Binary<arith::MaxUIOp>(a, b); }
Value operator~(Value a) { return a ^ -1; }

Value operator-(Value a) {
  return IsFloat(a.scalar()) ? StateOf(a).Fold<arith::NegFOp>(Unwrap(a)) : 0 - a;
}

Value operator<(Operand a, Operand b) {
  return Compare(arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT, a, b);
}
Value operator<=(Operand a, Operand b) {
  return Compare(arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE, a, b);
}
Value operator>(Operand a, Operand b) { return b < a; }
Value operator>=(Operand a, Operand b) { return b <= a; }
Value Eq(Operand a, Operand b) {
  return Compare(arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ, a, b);
}
Value Ne(Operand a, Operand b) {
  return Compare(arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE, a, b);
}
Value UnsignedLess(Operand a, Operand b) {
  return Compare(arith::CmpIPredicate::ult, arith::CmpFPredicate::OLT, a, b);
}

Value Select(Value condition, Operand if_true, Operand if_false) {
  const auto [yes, no] = Unify(if_true, if_false);
  const int64_t lanes = std::max(condition.lanes(), yes.lanes());
  return StateOf(yes).Fold<arith::SelectOp>(Unwrap(condition), Unwrap(Splat(yes, lanes)),
                                            Unwrap(Splat(no, lanes)));
}

Value SignedCast(Value value, Scalar to) {
  return Cast<arith::ExtSIOp, arith::SIToFPOp, arith::FPToSIOp>(value, to);
}

Value UnsignedCast(Value value, Scalar to) {
  return Cast<arith::ExtUIOp, arith::UIToFPOp, arith::FPToUIOp>(value, to);
}

Value Bitcast(Value value, ValueType to) {
  FERRY_CHECK(value.type().bits() == to.bits());
  if (value.type() == to) return value;
  if (value.lanes() == to.lanes) return CastWith<arith::BitcastOp>(value, to);
  // The vector dialect casts between vectors only, so a scalar passes through one of one lane.
  State& state = StateOf(value);
  const auto as_vector = [&](ValueType type) {
    return mlir::VectorType::get({type.lanes}, state.TypeOf(type.scalar));
  };
  mlir::Value bits = Unwrap(value);
  if (value.lanes() == 1) bits = state.Create<vector::BroadcastOp>(as_vector(value.type()), bits);
  bits = state.Create<vector::BitCastOp>(as_vector(to), bits);
  if (to.lanes == 1) bits = state.Create<vector::ExtractOp>(bits, 0);
  return state.Wrap(bits);
}

Value Splat(Value value, int64_t lanes) {
  if (value.lanes() == lanes) return value;
  FERRY_CHECK(value.lanes() == 1);
  return CastWith<vector::BroadcastOp>(value, {value.scalar(), lanes});
}

Value FromLanes(ValueSpan scalars) {
  const auto lanes = static_cast<int64_t>(scalars.size());
  if (llvm::all_equal(scalars)) return Splat(scalars[0], lanes);
  State& state = StateOf(scalars[0]);
  return state.Fold<vector::FromElementsOp>(state.TypeOf({scalars[0].scalar(), lanes}),
                                            Unwrap(scalars));
}

Value Extract(Value vector, int64_t lane) {
  if (vector.lanes() == 1) return vector;
  return StateOf(vector).Fold<vector::ExtractOp>(Unwrap(vector), lane);
}

Value ExtractLanes(Value vector, int64_t first, int64_t count) {
  if (count == vector.lanes()) return vector;
  return Shuffle(vector, vector, LaneRange(first, count));
}

Value Shuffle(Value a, Value b, absl::Span<const int64_t> picks) {
  if (a.lanes() > 1 && b.lanes() > 1 && picks.size() > 1) {
    return StateOf(a).Fold<vector::ShuffleOp>(Unwrap(a), Unwrap(b),
                                              llvm::ArrayRef(picks.data(), picks.size()));
  }
  Values lanes;
  for (const int64_t pick : picks) lanes.push_back(Lane(a, b, pick));
  return FromLanes(lanes);
}

Value Concatenate(ValueSpan parts) {
  if (parts.size() == 1) return parts[0];
  if (llvm::all_of(parts, [](Value part) { return part.lanes() == 1; })) return FromLanes(parts);
  const Value low = Concatenate(parts.first(parts.size() / 2));
  const Value high = Concatenate(parts.subspan(parts.size() / 2));
  return Shuffle(low, high, LaneRange(0, low.lanes() + high.lanes()));
}

Value AnyLane(Value mask) {
  if (mask.lanes() == 1) return mask;
  return StateOf(mask).Fold<vector::ReductionOp>(vector::CombiningKind::OR, Unwrap(mask));
}

std::optional<int64_t> ConstantValue(Value value) {
  llvm::APInt constant;
  if (!mlir::matchPattern(Unwrap(value), mlir::m_ConstantInt(&constant))) return std::nullopt;
  return constant.getSExtValue();
}

}  // namespace ferry
