#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"

namespace ferry {

// Where an array's elements lie in a buffer: element i is at offset + sum(i[d] * strides[d]).
struct StridedView {
  static StridedView Dense(DimSpan dims);

  Dims dims;
  Dims strides;
  int64_t offset = 0;
};

// Whether `instruction` is a slice, reshape, transpose or broadcast on the device.
bool IsView(const Instruction& instruction);

// The result of such an instruction, given its operand. Unset for a reshape that merges dimensions
// which are not adjacent in memory.
std::optional<StridedView> ViewOfResult(const Instruction& view, const StridedView& operand);

// The reverse, for a reshape or a transpose.
std::optional<StridedView> ViewOfOperand(const Instruction& view, const StridedView& result);

StridedView Transposed(const StridedView& view, DimSpan permutation);

// Whether the elements are adjacent and in row-major order.
bool IsContiguous(const StridedView& view);

}  // namespace ferry
