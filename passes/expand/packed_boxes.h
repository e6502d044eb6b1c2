// Reads and writes a box of a 4-bit array by way of just the bytes that it touches. The array is
// given as its bytes, in either space, and as the 4-bit shape `whole`. No box is empty.
#pragma once

#include "ferry/ir/builder.h"

namespace ferry {

// The two forms of nibbles.h. At least one is set.
struct PackedForms {
  Instruction* bytes = nullptr;
  Instruction* values = nullptr;
};

// These give bytes if the box is whole bytes, and else values. Either is on the device.
PackedForms SlicePacked(Builder& b, Instruction* bytes, const Shape& whole, const SliceAttrs& box);
PackedForms DynamicSlicePacked(Builder& b, Instruction* bytes, const Shape& whole,
                               InstructionSpan starts, DimSpan sizes);

// Whether such a box is whole bytes, wherever its starts put it.
bool IsByteAligned(const Shape& whole, InstructionSpan starts, DimSpan sizes);

// These give the bytes of the updated array. The first is for a box that IsByteAligned.
Instruction* UpdateBytes(Builder& b, Instruction* bytes, const Shape& whole,
                         Instruction* update_bytes, InstructionSpan starts, DimSpan sizes);
Instruction* UpdateValues(Builder& b, Instruction* bytes, const Shape& whole,
                          Instruction* update_values, InstructionSpan starts);

}  // namespace ferry
