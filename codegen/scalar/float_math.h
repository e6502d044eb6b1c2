// Division and the transcendental functions, on scalars and vectors of kF32 or kF64.
#pragma once

#include "ferry/codegen/mlir/kernel_builder.h"
#include "ferry/ir/element_type.h"
#include "ferry/ir/opcode.h"

namespace ferry {

// `opcode` has the trait kExpensive. The result is within a few units in the last place of
// `result_type`, which the caller rounds it to.
Value EmitFloatMath(Opcode opcode, ValueSpan operands, ElementType result_type);

}  // namespace ferry
