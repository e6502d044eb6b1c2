#include "ferry/ir/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace ferry {
namespace {

void CollectLeafIndices(const Shape& shape, ShapeIndex& path, std::vector<ShapeIndex>& leaves) {
  if (!shape.is_tuple()) leaves.push_back(path);
  for (int64_t i = 0; i < shape.elements().size(); ++i) {
    path.push_back(i);
    CollectLeafIndices(shape.element(i), path, leaves);
    path.pop_back();
  }
}

void AppendLayout(const Shape& shape, std::string& out) {
  const Layout& layout = shape.layout();
  std::string suffix = layout.details;
  if (IsPacked(shape.type()) && shape.rank() > 0 && !absl::StrContains(suffix, "E(")) {
    suffix += "E(4)";
  }
  if (shape.on_disk()) {
    suffix += "S(disk)";
  } else if (layout.space != 0) {
    absl::StrAppend(&suffix, "S(", layout.space, ")");
  }
  if (shape.rank() == 0 && suffix.empty()) return;
  absl::StrAppend(&out, "{", absl::StrJoin(shape.MinorToMajor(), ","), suffix.empty() ? "" : ":",
                  suffix, "}");
}

void AppendShape(const Shape& shape, bool with_layout, std::string& out) {
  if (shape.is_tuple()) {
    out += '(';
    for (const Shape& element : shape.elements()) {
      if (&element != shape.elements().data()) out += ", ";
      AppendShape(element, with_layout, out);
    }
    out += ')';
    return;
  }
  out += Spelling(shape.type());
  absl::StrAppend(&out, "[", absl::StrJoin(shape.dims(), ","), "]");
  if (with_layout) AppendLayout(shape, out);
}

}  // namespace

Shape::Shape(ElementType type, DimSpan dims)
    : is_tuple_(false), type_(type), dims_(dims.begin(), dims.end()) {}

Shape Shape::Tuple(std::vector<Shape> elements) {
  Shape tuple;
  tuple.elements_ = std::move(elements);
  return tuple;
}

int64_t Shape::element_count() const { return Product(dims_); }

Dims Shape::MinorToMajor() const {
  if (!is_row_major()) return layout_.minor_to_major;
  Dims order = Sequence(rank());
  std::ranges::reverse(order);
  return order;
}

void Shape::SetMinorToMajor(DimSpan minor_to_major) {
  const bool row_major = std::ranges::is_sorted(minor_to_major, std::greater<>());
  layout_.minor_to_major = row_major ? Dims() : Dims(minor_to_major.begin(), minor_to_major.end());
}

void Shape::set_layout(Layout layout) {
  layout_ = std::move(layout);
  SetMinorToMajor(layout_.minor_to_major);
}

void Shape::set_space(MemorySpace space) {
  if (is_array()) layout_.space = InfoOf(space).layout_number;
  for (Shape& element : elements_) element.set_space(space);
}

Shape Shape::WithType(ElementType type) const {
  Shape result = *this;
  result.type_ = type;
  return result;
}

Shape Shape::WithDims(DimSpan dims) const {
  Shape result(type_, dims);
  result.layout_.space = layout_.space;
  return result;
}

Shape Shape::WithSpace(MemorySpace space) const {
  Shape result = *this;
  result.set_space(space);
  return result;
}

const Shape& Shape::at(const ShapeIndex& index) const {
  const Shape* part = this;
  for (const int64_t i : index) part = &part->elements_[i];
  return *part;
}

Shape& Shape::at(const ShapeIndex& index) {
  return const_cast<Shape&>(std::as_const(*this).at(index));
}

std::vector<ShapeIndex> Shape::LeafIndices() const {
  std::vector<ShapeIndex> leaves;
  ShapeIndex path;
  CollectLeafIndices(*this, path, leaves);
  return leaves;
}

std::vector<Shape> Shape::Leaves() const {
  std::vector<Shape> leaves;
  for (const ShapeIndex& index : LeafIndices()) leaves.push_back(at(index));
  return leaves;
}

int64_t Shape::leaf_count() const {
  int64_t count = is_tuple_ ? 0 : 1;
  for (const Shape& element : elements_) count += element.leaf_count();
  return count;
}

int64_t Shape::LeafNumber(const ShapeIndex& index) const {
  int64_t number = 0;
  const Shape* part = this;
  for (const int64_t i : index) {
    for (int64_t before = 0; before < i; ++before) number += part->element(before).leaf_count();
    part = &part->element(i);
  }
  return number;
}

int64_t Shape::byte_size() const {
  int64_t bytes = is_tuple_ ? 0 : element_count() * ByteWidth(type_);
  if (IsPacked(type_)) bytes -= bytes / 2;
  for (const Shape& element : elements_) bytes += element.byte_size();
  return bytes;
}

std::string Shape::ToString() const {
  std::string text;
  AppendShape(*this, /*with_layout=*/true, text);
  return text;
}

std::string Shape::ToStringWithoutLayout() const {
  std::string text;
  AppendShape(*this, /*with_layout=*/false, text);
  return text;
}

bool operator==(const Shape& a, const Shape& b) {
  return a.is_tuple_ == b.is_tuple_ && a.type_ == b.type_ && a.dims_ == b.dims_ &&
         a.layout_ == b.layout_ && a.elements_ == b.elements_;
}

bool SameIgnoringLayout(const Shape& a, const Shape& b) {
  return a.is_tuple() == b.is_tuple() && a.type() == b.type() && a.dims() == b.dims() &&
         std::ranges::equal(a.elements(), b.elements(), SameIgnoringLayout);
}

bool HasHostLeaf(const Shape& shape) {
  return shape.on_host() || std::ranges::any_of(shape.elements(), HasHostLeaf);
}

int64_t Product(DimSpan dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

Dims RowMajorStrides(DimSpan dims) {
  Dims strides(dims.size(), 1);
  for (size_t i = dims.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * dims[i - 1];
  return strides;
}

Dims Sequence(int64_t count) {
  Dims sequence(count);
  std::iota(sequence.begin(), sequence.end(), 0);
  return sequence;
}

Dims Permute(DimSpan values, DimSpan permutation) {
  Dims result;
  for (const int64_t i : permutation) result.push_back(values[i]);
  return result;
}

Dims InversePermutation(DimSpan permutation) {
  Dims inverse(permutation.size());
  for (int64_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Dims Joined(DimSpan first, DimSpan second, DimSpan third) {
  Dims joined;
  for (const DimSpan part : {first, second, third}) {
    joined.insert(joined.end(), part.begin(), part.end());
  }
  return joined;
}

bool Contains(DimSpan dims, int64_t dim) { return std::ranges::find(dims, dim) != dims.end(); }

Dims OtherDims(int64_t rank, DimSpan excluded) {
  Dims others;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (!Contains(excluded, dim)) others.push_back(dim);
  }
  return others;
}

}  // namespace ferry
