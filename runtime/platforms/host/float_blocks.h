// Moves blocks of floats to and from the f32 that the CPU's libraries compute in.
#pragma once

#include <cstdint>

#include "ferry/ir/element_type.h"

namespace ferry {

// Rows of adjacent elements. Pitches count elements.
struct BlockCopy {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t from_pitch = 0;
  int64_t to_pitch = 0;
};

// `type` is f16, bf16 or f32, and `offset` counts its elements.
void WidenBlock(ElementType type, const void* from, int64_t offset, float* to, BlockCopy block);
void NarrowBlock(const float* from, ElementType type, void* to, int64_t offset, BlockCopy block);

}  // namespace ferry
