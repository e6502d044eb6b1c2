// Reads shapes. Shape::ToString writes them.
#pragma once

#include "ferry/ir/shape.h"
#include "ferry/ir/text/scanner.h"

namespace ferry {

bool AtShape(Scanner& in);

// Unless `in` has failed, the shape is within the limits and its layouts fit their ranks.
Shape ReadShape(Scanner& in);

}  // namespace ferry
