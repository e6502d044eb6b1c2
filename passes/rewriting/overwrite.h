// The combiner of a scatter that replaces elements instead of adding to them.
#pragma once

#include "ferry/ir/module.h"

namespace ferry {

// A new one, on scalars of `type`, with the location and metadata of `origin`.
Computation* AddOverwriter(const Instruction& origin, ElementType type);

// Whether `combiner`, which takes an old and a new element, gives the new one.
bool Overwrites(const Computation& combiner);

}  // namespace ferry
