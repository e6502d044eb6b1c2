// Conversions between element types, and the formats of the floats.
#pragma once

#include <optional>

#include "ferry/codegen/scalar/element.h"

namespace ferry {

// Floats round once, to nearest even. A float saturates to an integer type, and NaN gives 0.
Element Convert(const Element& element, ElementType to);

// What a float of under 32 bits is to the target, if that has instructions for it.
std::optional<Scalar> NativeScalar(const Target& target, ElementType type);

// A float's exact value as a kF32, or as a kF64 if it is one.
Value Widen(const Element& element);
// Rounds a kF32 or kF64 to a float type.
Element Round(Value value, ElementType to);

// A real element as an integer of its width; that of a pred is one bit.
Value ToBits(const Element& element);
// The real element whose bytes in memory are the low ones of an integer, extended with zeros.
Element FromBits(Value bits, ElementType type);

Element ReducePrecision(const Element& element, int64_t exponent_bits, int64_t mantissa_bits);

}  // namespace ferry
