// Where the elements of a box lie among the bytes of its array.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/runtime/device/copy_region.h"
#include "ferry/runtime/program/scalar_expr.h"

namespace ferry {

// Some elements of a dense, row-major array: in each dimension, `sizes` of them, `strides` apart.
struct ArrayBox {
  Dims array_dims;
  Dims sizes;
  Dims strides;                       // Empty for all ones.
  std::vector<ScalarExprPtr> starts;  // Each is clamped so that the box lies within the array.
  int64_t element_bytes = 1;
};

// All of an array of that size.
ArrayBox WholeBox(int64_t bytes);

class BoxLayout {
 public:
  explicit BoxLayout(ArrayBox box);

  const ArrayBox& box() const { return box_; }  // With its strides spelled out.
  const ScalarFormula& starts() const { return starts_; }
  // With the array as the source, and the box's elements side by side as the destination.
  const StridedRegion& region() const { return region_; }
  bool is_contiguous() const { return region_.sizes.size() == 1; }

  int64_t array_bytes() const { return Product(box_.array_dims) * box_.element_bytes; }
  int64_t piece_bytes() const { return Product(box_.sizes) * box_.element_bytes; }
  // From the box's first byte to its last.
  int64_t span_bytes() const;
  // Of the box's first byte, for these values of starts().
  int64_t OffsetAt(DimSpan starts) const;
  std::optional<int64_t> constant_offset() const;

  // "[2,8] from [16,8] at (iteration(loop0), 0)", if `preposition` is "from".
  std::string Describe(std::string_view preposition) const;

 private:
  bool IsWellFormed() const;

  ArrayBox box_;
  ScalarFormula starts_;
  Dims array_strides_;  // In bytes.
  StridedRegion region_;
};

}  // namespace ferry
