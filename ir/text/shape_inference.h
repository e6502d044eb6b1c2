// Result shapes that the text leaves out, as in `y = negate(x)`.
#pragma once

#include "absl/status/status.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// Whether operands, attributes and callees decide the shape.
bool CanInferShape(Opcode opcode);

// Gives `op` the shape that the verifier asks for, or fails as the verifier would.
absl::Status InferShape(Instruction& op);

}  // namespace ferry
