// Small questions that rewrites ask about an instruction.
#pragma once

#include <optional>

#include "ferry/ir/instruction.h"

namespace ferry {

// Whether it takes and gives only device data and is not host compute. Placement has settled all
// other instructions, and rewrites leave them alone.
bool IsOnDevice(const Instruction& instruction);

inline bool IsOnDevice(const Instruction& instruction, Opcode opcode) {
  return instruction.Is(opcode) && IsOnDevice(instruction);
}

// Whether the result or an operand has no elements. Rewrites leave those to fold-empty-arrays.
bool HasEmptyArray(const Instruction& instruction);

// Whether it gives one array, on the device, that is its first operand with some elements changed.
bool IsUpdate(const Instruction& instruction);

// The scalar that every element equals, for a constant or a broadcast of one.
std::optional<Literal> SplatValue(const Instruction& instruction);
std::optional<double> RealSplat(const Instruction& instruction);  // The same, unless it is complex.

}  // namespace ferry
