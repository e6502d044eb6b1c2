// What one element of an instruction's result costs a kernel. The result is not empty.
#pragma once

#include <cstdint>

#include "ferry/ir/instruction.h"

namespace ferry {

// How many elements of that operand it reads, on average.
double ReadsPerElement(const Instruction& user, int64_t operand);

// In simple arithmetic instructions, without the work of its operands.
double WorkPerElement(const Instruction& instruction);

}  // namespace ferry
