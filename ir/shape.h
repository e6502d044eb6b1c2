// The type of a value, and helpers for lists of dimensions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "ferry/ir/element_type.h"
#include "ferry/ir/memory_space.h"

namespace ferry {

// Sizes, strides, coordinates or dimension numbers.
using Dims = absl::InlinedVector<int64_t, 6>;
using DimSpan = absl::Span<const int64_t>;

// The path to a part of a nested tuple. Empty for the whole.
using ShapeIndex = absl::InlinedVector<int64_t, 2>;

struct Layout {
  static constexpr int64_t kHostSpace = InfoOf(MemorySpace::kHost).layout_number;
  static constexpr int64_t kDiskSpace = InfoOf(MemorySpace::kDisk).layout_number;

  Dims minor_to_major;  // Empty means row-major, which is never spelled out here.
  int64_t space = 0;    // The n of S(n).
  std::string details;  // Everything else after the colon, as written: tiles, element size.

  friend bool operator==(const Layout&, const Layout&) = default;
};

// An array or a tuple of shapes. A token is a scalar of a type that takes no bytes.
class Shape {
 public:
  Shape() = default;  // The empty tuple.
  Shape(ElementType type, DimSpan dims);
  static Shape Scalar(ElementType type) { return {type, {}}; }
  static Shape Token() { return Scalar(ElementType::kToken); }
  static Shape Tuple(std::vector<Shape> elements);

  bool is_tuple() const { return is_tuple_; }
  bool is_token() const { return !is_tuple_ && type_ == ElementType::kToken; }
  bool is_array() const { return !is_tuple_ && type_ != ElementType::kToken; }

  // Arrays.
  ElementType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int64_t dim(int64_t i) const { return dims_[i]; }
  int64_t rank() const { return static_cast<int64_t>(dims_.size()); }
  int64_t element_count() const;
  const Layout& layout() const { return layout_; }
  bool is_row_major() const { return layout_.minor_to_major.empty(); }
  Dims MinorToMajor() const;  // Spelled out, also when row-major.
  void SetMinorToMajor(DimSpan minor_to_major);
  void set_layout(Layout layout);
  bool on_host() const { return layout_.space == Layout::kHostSpace; }
  bool on_disk() const { return layout_.space == Layout::kDiskSpace; }
  MemorySpace space() const {
    for (const MemorySpace space : kSpaces) {
      if (layout_.space == InfoOf(space).layout_number) return space;
    }
    return MemorySpace::kDevice;  // Other numbers name parts of a device's memory.
  }
  void set_space(MemorySpace space);  // Of every leaf.

  Shape WithType(ElementType type) const;  // Keeps the layout.
  Shape WithDims(DimSpan dims) const;      // Row-major, in the same space.
  Shape WithSpace(MemorySpace space) const;

  // Tuples.
  const std::vector<Shape>& elements() const { return elements_; }
  const Shape& element(int64_t i) const { return elements_[i]; }
  const Shape& at(const ShapeIndex& index) const;
  Shape& at(const ShapeIndex& index);

  // A leaf is an array or a token. Leaves are numbered depth first; an array is its own only leaf.
  std::vector<ShapeIndex> LeafIndices() const;
  std::vector<Shape> Leaves() const;
  int64_t leaf_count() const;
  int64_t LeafNumber(const ShapeIndex& index) const;  // Of the first leaf at or under `index`.

  int64_t byte_size() const;  // Of all leaves, densely packed.

  // As in HLO text: "f32[8,4]{1,0:S(5)}", and "f32[8,4]" without layouts.
  std::string ToString() const;
  std::string ToStringWithoutLayout() const;

  // Layouts and spaces count; see SameIgnoringLayout.
  friend bool operator==(const Shape&, const Shape&);

 private:
  bool is_tuple_ = true;
  ElementType type_ = ElementType::kToken;
  Dims dims_;
  Layout layout_;
  std::vector<Shape> elements_;
};

// Whether structure, element types and dimensions agree.
bool SameIgnoringLayout(const Shape& a, const Shape& b);
bool HasHostLeaf(const Shape& shape);

int64_t Product(DimSpan dims);
Dims RowMajorStrides(DimSpan dims);                 // In elements.
Dims Sequence(int64_t count);                       // 0, 1, ..., count - 1.
Dims Permute(DimSpan values, DimSpan permutation);  // result[i] = values[permutation[i]].
Dims InversePermutation(DimSpan permutation);
Dims Joined(DimSpan first, DimSpan second, DimSpan third = {});
bool Contains(DimSpan dims, int64_t dim);
Dims OtherDims(int64_t rank, DimSpan excluded);  // In ascending order.

}  // namespace ferry
