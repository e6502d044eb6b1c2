// Slices and updates whose position is known at compile time. An `access` is a slice, a
// dynamic-slice, a dynamic-update-slice, or the async-start of one.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"

namespace ferry {

// Positions [begin, end) of a row-major array's elements.
struct ElementRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// Whether a box of `sizes` in an array of `dims` is one run of memory, wherever it starts.
bool IsContiguousBox(DimSpan dims, DimSpan sizes);

// The box that a slice or dynamic-slice reads, or that a dynamic-update-slice writes.
const Dims& BoxSizes(const Instruction& access);
// The index operands of a dynamic-slice or dynamic-update-slice.
InstructionSpan StartOperands(const Instruction& access);

// The clamped start of such a box, if it follows from constants.
std::optional<Dims> StaticStarts(const Instruction& access);

// The part of operand 0 that such a box is, if it is static and contiguous. Unset for other
// opcodes.
std::optional<ElementRange> ContiguousRange(const Instruction& access);

// `value` without the reshapes around it.
Instruction* SkipReshapes(Instruction* value);

}  // namespace ferry
