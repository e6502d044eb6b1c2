// Instructions that rearrange elements, as maps from a position of the result to one of an operand.
#pragma once

#include "ferry/codegen/emitters/evaluator.h"

namespace ferry {

// `instruction` has the trait kMovesData, and is not a dynamic-update-slice.
Element EmitDataMovement(Evaluator& evaluator, const Instruction& instruction,
                         const Index& position);

// Set for a broadcast, reshape, reverse, slice or transpose: the position of its operand that
// `position` comes from.
std::optional<Index> StaticSource(const Instruction& instruction, const Index& position);

// Where `position` of the window of a dynamic-slice or dynamic-update-slice lies in its operand 0.
Index PositionInSlicedArray(Evaluator& evaluator, const Instruction& slice, const Index& position);

// The element of a dimension that lies at some place once `dilation` - 1 holes are put between its
// `size` elements. The coordinate is in range even where the element does not exist.
struct DilatedElement {
  Index coordinate;
  Value exists;
};
DilatedElement Undilate(IndexSpace& space, const Index& place, int64_t size, int64_t dilation);

}  // namespace ferry
