// What HLO's elementwise operations mean. Each result is rounded to its element type. Operands may
// mix scalars with vectors of one width. What cannot be emitted fails the builder, with a location.
#pragma once

#include "ferry/codegen/scalar/convert.h"
#include "ferry/codegen/scalar/element.h"
#include "ferry/ir/computation.h"

namespace ferry {

// `instruction` has the trait kElementwise, or is a bitcast-convert between types of one width.
Element EmitElementwise(const Instruction& instruction, ElementSpan operands);

// Inlines a reducer, a comparator or the like, as flatten-scalar-computations leaves it, lane by
// lane. Returns the leaves of its result, each as wide as the widest argument.
Elements EmitCall(const Computation& computation, ElementSpan arguments);

}  // namespace ferry
