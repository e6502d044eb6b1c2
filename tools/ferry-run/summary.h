#pragma once

#include <string>

#include "ferry/ir/literal.h"

namespace ferry {

// One line: the shape, the first elements and, of a longer real array, its range and mean.
std::string Summarize(const Literal& array);

}  // namespace ferry
