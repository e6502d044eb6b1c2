// Arrays as runs of elements, whatever their dimensions.
#pragma once

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {

// Those elements of `array`, as a vector in the same space.
inline Instruction* FlatSlice(Builder& builder, Instruction* array, ElementRange range) {
  const int64_t count = array->shape().element_count();
  Instruction* flat = builder.Reshape(SkipReshapes(array), {count});
  return range.size() == count ? flat : builder.Slice(flat, {range.begin}, {range.end});
}

// Whether the instruction is a dynamic-update-slice of one run of elements at a known position.
inline bool IsStaticUpdate(const Instruction& instruction) {
  return instruction.Is(Opcode::kDynamicUpdateSlice) && ContiguousRange(instruction).has_value();
}

}  // namespace ferry
