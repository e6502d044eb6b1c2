// Computations that are elementwise in row-major order, and so can run on any part of their arrays.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/ir/module.h"

namespace ferry {

// Results that are computed from common arrays, with all that they read.
struct ElementwiseGroup {
  std::vector<int64_t> results;     // Leaves of the root.
  std::vector<int64_t> parameters;  // Arrays of `element_count` elements, and scalars.
  int64_t element_count = 0;
  Instructions instructions;  // In post order.
};

// Unset unless every instruction is elementwise, a reshape, or the broadcast of a scalar.
std::optional<std::vector<ElementwiseGroup>> FindElementwiseGroups(const Computation& body);

// A computation from the group's parameters to its results, on vectors of `length` elements.
// Several results make a tuple.
Computation* CloneOnVectors(const Computation& body, const ElementwiseGroup& group, int64_t length);

// A copy of `caller` that calls such a clone, and the results of that call, in the spaces of the
// ones that they stand for.
Instructions CallOnVectors(const Instruction& caller, const ElementwiseGroup& group,
                           Computation* clone, InstructionSpan operands);

}  // namespace ferry
