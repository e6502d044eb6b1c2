// The values that kernels compute with. This header names no MLIR type.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace ferry {

class KernelBuilder;

// Integers have no sign; the operations do.
enum class Scalar : uint8_t { kI1, kI8, kI16, kI32, kI64, kF16, kBF16, kF32, kF64, kPointer };

int BitWidth(Scalar scalar);
Scalar IntegerOfWidth(int bits);
inline bool IsFloat(Scalar scalar) { return scalar >= Scalar::kF16 && scalar <= Scalar::kF64; }

// A scalar, or a vector of two or more lanes.
struct ValueType {
  // NOLINTNEXTLINE(google-explicit-constructor): a scalar is a type of one lane.
  constexpr ValueType(Scalar scalar, int64_t lanes = 1) : scalar(scalar), lanes(lanes) {}

  int64_t bits() const { return BitWidth(scalar) * lanes; }
  friend bool operator==(const ValueType&, const ValueType&) = default;

  Scalar scalar;
  int64_t lanes;
};

// A handle to an SSA value, which only its builder makes. Null by default.
class Value {
 public:
  Value() = default;
  Value(KernelBuilder* builder, void* handle, ValueType type)
      : builder_(builder), handle_(handle), type_(type) {}

  explicit operator bool() const { return handle_ != nullptr; }
  KernelBuilder& builder() const { return *builder_; }
  void* handle() const { return handle_; }
  ValueType type() const { return type_; }
  Scalar scalar() const { return type_.scalar; }
  int64_t lanes() const { return type_.lanes; }

  // Whether both are the same SSA value. Equal constants of one kernel are.
  friend bool operator==(const Value& a, const Value& b) { return a.handle_ == b.handle_; }
  template <typename H>
  friend H AbslHashValue(H hash, const Value& value) {
    return H::combine(std::move(hash), value.handle_);
  }

 private:
  KernelBuilder* builder_ = nullptr;
  void* handle_ = nullptr;
  ValueType type_ = Scalar::kI1;
};

using Values = absl::InlinedVector<Value, 4>;
using ValueSpan = absl::Span<const Value>;

// An operand of the functions below: a value, or a number that takes the other operand's type.
// NOLINTBEGIN(google-explicit-constructor)
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(std::integral auto number) : integer_(static_cast<int64_t>(number)) {}
  Operand(double number) : real_(number) {}

  Value value() const { return value_; }  // Null for a number.
  Value Like(Value other) const;

 private:
  Value value_;
  int64_t integer_ = 0;
  std::optional<double> real_;
};
// NOLINTEND(google-explicit-constructor)

// Arithmetic on integers or floats. Both operands have one scalar type; if only one is a vector,
// the other is splatted. Constants and identities such as x * 1 fold at once.
Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);  // Integers are unsigned here, as suits indices.
Value operator%(Operand a, Operand b);  // Likewise.
Value operator-(Value a);
Value operator&(Operand a, Operand b);  // Also the logical operations, on kI1.
Value operator|(Operand a, Operand b);
Value operator^(Operand a, Operand b);
Value operator~(Value a);
Value operator<<(Operand a, Operand b);
Value operator>>(Operand a, Operand b);  // Logical.
Value SignedDivide(Operand a, Operand b);
Value SignedRemainder(Operand a, Operand b);
Value SignedShiftRight(Operand a, Operand b);
Value Min(Operand a, Operand b);  // Signed; of floats, NaN if either is.
Value Max(Operand a, Operand b);
Value UnsignedMin(Operand a, Operand b);
Value UnsignedMax(Operand a, Operand b);

// Comparisons give kI1. Integers are signed here. With a NaN, only Ne holds.
Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator>(Operand a, Operand b);
Value operator>=(Operand a, Operand b);
Value Eq(Operand a, Operand b);
Value Ne(Operand a, Operand b);
Value UnsignedLess(Operand a, Operand b);  // So UnsignedLess(i, n) is 0 <= i < n.

// The lanes of the three operands agree, or are 1. At least one of the choices is a value.
Value Select(Value condition, Operand if_true, Operand if_false);

// Casts keep the lanes. Integers narrow by dropping bits; a float must fit the integer type.
Value SignedCast(Value value, Scalar to);    // Between any two integer or float types.
Value UnsignedCast(Value value, Scalar to);  // Likewise, with integers taken as unsigned.
Value Bitcast(Value value, ValueType to);    // The total bits agree; the lanes need not.

// Vectors. Each also takes a scalar as a vector of one lane.
Value Splat(Value value, int64_t lanes);  // A vector that has those lanes already is returned.
Value FromLanes(ValueSpan scalars);
Value Extract(Value vector, int64_t lane);
Value ExtractLanes(Value vector, int64_t first, int64_t count);
// Lane i of the result is lane picks[i] of `a` followed by `b`.
Value Shuffle(Value a, Value b, absl::Span<const int64_t> picks);
Value Concatenate(ValueSpan parts);
Value AnyLane(Value mask);

// Of an integer constant, sign-extended; of a vector, if all its lanes are that constant.
std::optional<int64_t> ConstantValue(Value value);

}  // namespace ferry
