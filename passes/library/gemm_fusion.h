#pragma once

#include "ferry/ir/instruction.h"

namespace ferry {

// Replaces `dot` by a kGemm fusion, together with as many of the views around it as one BLAS call
// can absorb. An operand that no call can read is transposed first. The types must be a BLAS's, and
// no side of the matrices may be 1. Returns the fusion, or null if a size exceeds a BLAS's
// integers.
Instruction* FuseGemm(Instruction& dot);

}  // namespace ferry
