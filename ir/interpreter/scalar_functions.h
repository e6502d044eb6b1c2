// The arithmetic of the elementwise opcodes on one element. Unary functions ignore `y`.
#pragma once

#include <cstdint>

#include "ferry/ir/interpreter/arrays.h"
#include "ferry/ir/opcode.h"

namespace ferry::interpreter {

using RealFunction = double (*)(double x, double y);
using ComplexFunction = Complex (*)(Complex x, Complex y);
using IntegerFunction = uint64_t (*)(uint64_t x, uint64_t y, ElementType type);

// Null where the opcode has no such function. Integer operations that ir/integer_ops.h defines are
// not repeated here.
RealFunction FindRealFunction(Opcode opcode);
ComplexFunction FindComplexFunction(Opcode opcode);
IntegerFunction FindIntegerFunction(Opcode opcode);

// Complex numbers are ordered by their real parts, then by their imaginary ones.
inline bool Less(Complex x, Complex y) {
  return x.real() == y.real() ? x.imag() < y.imag() : x.real() < y.real();
}

}  // namespace ferry::interpreter
