// Arithmetic between the two forms that a 4-bit array takes: the bytes of its buffer
// (ir/packing.h), and an s8 or u8 array of its values.
#pragma once

#include <cstdint>

#include "ferry/ir/builder.h"

namespace ferry {

// `shape`, with s8 for s4 and u8 for u4.
Shape ValueShape(const Shape& shape);

// `shape` is that of the 4-bit array.
Instruction* UnpackNibbles(Builder& b, Instruction* bytes, const Shape& shape);
Instruction* PackNibbles(Builder& b, Instruction* values, const Shape& shape);

// Each byte of `bytes` as two neighbours along the last axis, of type `value_type`.
Instruction* SplitBytes(Builder& b, Instruction* bytes, ElementType value_type);
// The inverse, for an even last dimension.
Instruction* JoinBytes(Builder& b, Instruction* values);

// The values that the low and the high four bits of each element of `x`, an s8 or u8 array, mean.
Instruction* LowNibble(Builder& b, Instruction* x);
Instruction* HighNibble(Builder& b, Instruction* x);

}  // namespace ferry
