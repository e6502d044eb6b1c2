#pragma once

#include "ferry/ir/module.h"

namespace ferry {

// A BLAS can swap whole groups of dimensions, but cannot reorder those within a group. Where such a
// transpose is of a dot's much larger operand or result, as of attention's scores, moves it to the
// smaller side. Returns the dot that does the work, which may be `original` itself.
Instruction& MoveTransposesToSmallerSide(Instruction& original);

}  // namespace ferry
