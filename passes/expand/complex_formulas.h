// The complex functions in terms of real ones. They avoid needless overflow and cancellation, and
// put their branch cuts where C does, telling the sides apart by the sign of zero.
#pragma once

#include "ferry/passes/rewriting/formula.h"

namespace ferry {

struct ComplexTerm {
  Term re;
  Term im;
};

using ComplexFormula = ComplexTerm (*)(ComplexTerm x, ComplexTerm y);

// For an opcode with complex operands and result, else null. Unary formulas ignore `y`.
ComplexFormula FindComplexFormula(Opcode opcode);

Term Modulus(ComplexTerm z);

// Orders by real part, then by imaginary part.
Term CompareComplex(Comparison direction, ComplexTerm x, ComplexTerm y);

}  // namespace ferry
