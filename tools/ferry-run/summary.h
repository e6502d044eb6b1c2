// How a result is shown when there is no --outputs.
#pragma once

#include <string>

#include "ferry/api/arrays/array_source.h"

namespace ferry {

// One line: the shape, the first elements and, of a longer real array, its range and mean.
absl::StatusOr<std::string> Summarize(const ArraySource& array);

}  // namespace ferry
