// Masks that compare coordinates, such as the triangle of causal attention.
#pragma once

#include <optional>

#include "ferry/codegen/emitters/evaluator.h"

namespace ferry {

// The value of `mask` at `position`, if it is such a comparison and the lanes lie along one
// dimension. It then takes one instruction a lane.
std::optional<Value> EmitCoordinateMask(IndexSpace& space, const Instruction& mask,
                                        const Index& position);

// Where to evaluate `branch`, which is operand 1 or 2 of `select`, in order to get the value of
// `select` at `position`. A vector none of whose lanes is chosen is sent to the start of the array,
// which is in the cache. Unlike a jump around the load, that keeps all loads in flight together.
Index PositionOfBranch(Evaluator& evaluator, const Instruction& select, int64_t branch,
                       const Index& position);

}  // namespace ferry
