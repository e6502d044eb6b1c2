#pragma once

#include <cstdint>

#include "ferry/ir/instruction.h"
#include "ferry/ir/source.h"

namespace ferry {

// Where the text names an operand, or else where the instruction is. It reads the text again, so
// that instructions need not store a location for each operand.
SourceRange OperandLocation(const Instruction& instruction, int64_t operand);

}  // namespace ferry
