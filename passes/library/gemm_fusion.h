#pragma once

#include "ferry/ir/instruction.h"

namespace ferry {

// Replaces `dot` by a kGemm fusion, together with as many of the views around it as one BLAS call
// can absorb. An operand that no call can read is transposed first. The types must be a BLAS's, and
// no side of the matrices may be 1. Changes nothing if a size exceeds the BLAS's integers.
bool FuseGemm(Instruction& dot);

}  // namespace ferry
