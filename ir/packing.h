// How arrays of 4-bit integers lie in a buffer: row-major, two elements a byte, with the first in
// the low bits. Rows are not padded, so only the last byte of an array can have an unused half.
#pragma once

#include <cstdint>

#include "ferry/ir/shape.h"

namespace ferry {

bool HasPackedLeaf(const Shape& shape);

// The last axis of even size, so that a step along any earlier axis is whole bytes. Zero if there
// is none.
int64_t PairedAxis(DimSpan dims);

// `shape`, with each 4-bit leaf as the u8 array of its bytes. That has the dimensions before the
// paired axis, and one for the rest: s4[8,6] is u8[8,3], and s4[8,6,3] is u8[8,9].
Shape StorageShape(const Shape& shape);

}  // namespace ferry
