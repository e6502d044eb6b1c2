// The rules of simplify-algebra, a file for each theme.
//
// Together they lead to one form: elementwise operations and reductions work on shapes without
// unit dimensions, before any broadcast that can wait, and views of views are single views.
#pragma once

#include "ferry/ir/builder.h"

namespace ferry {

// Returns what replaces `x`, or null, having built nothing. `x` is an array on the device, and
// neither it nor an operand is empty.
using Rule = Instruction*(Instruction& x, Builder& b);

Rule SimplifyRearrangement;  // Views, reversals, copies, iotas, constants of one value.
Rule SimplifySlicing;        // Slices, updates, padding, concatenation.
Rule SimplifyReduction;
Rule SimplifyScatter;
Rule SimplifyArithmetic;
Rule ShrinkElementwise;

// The dimension numbers whose size is not 1.
Dims NonUnitDims(DimSpan dims);

// The dimensions along which `x` may vary: all of them, unless it is a broadcast or an iota.
Dims VaryingDims(const Instruction& x);

// `x` without its dimensions of size 1.
Instruction* Squeeze(Builder& b, Instruction* x);

}  // namespace ferry
