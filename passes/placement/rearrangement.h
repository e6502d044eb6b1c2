// Instructions that at most reorder an array's long dimensions, those whose size is not 1.
#pragma once

#include <optional>

#include "ferry/ir/builder.h"

namespace ferry {

Dims LongDimensions(const Shape& shape);

// For each long dimension of the result, which of the operand's it is, both counted among the long
// ones. Set for a copy, a transpose, and a reshape, broadcast or bitcast that splits and joins
// none.
std::optional<Dims> LongDimensionOrder(const Instruction& instruction);

// Gives `value` the shape `wanted`, with its dimensions `long_dimensions` in the order `order`.
// All its other dimensions have size 1.
Instruction* Rearrange(Builder& builder, Instruction* value, DimSpan long_dimensions, DimSpan order,
                       const Shape& wanted);

}  // namespace ferry
