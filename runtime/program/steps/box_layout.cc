#include "ferry/runtime/program/steps/box_layout.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "ferry/ir/integer_ops.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

StridedRegion RegionOf(const ArrayBox& box, DimSpan array_strides) {
  StridedRegion region{.sizes = box.sizes};
  region.sizes.push_back(box.element_bytes);
  for (size_t d = 0; d < box.sizes.size(); ++d) {
    // The stride of a lone element may be anything, and overflow.
    region.source_strides.push_back(box.sizes[d] > 1 ? array_strides[d] * box.strides[d] : 0);
  }
  region.destination_strides = RowMajorStrides(region.sizes);
  region.destination_strides.pop_back();
  return MergeDimensions(region);
}

// From the box's first element to its last in one dimension, both included.
int64_t Extent(const ArrayBox& box, int64_t d) {
  return box.sizes[d] == 0 ? 0 : ((box.sizes[d] - 1) * box.strides[d]) + 1;
}

}  // namespace

ArrayBox WholeBox(int64_t bytes) {
  return {.array_dims = {bytes}, .sizes = {bytes}, .starts = {ConstantExpr(0)}};
}

BoxLayout::BoxLayout(ArrayBox box)
    : box_(std::move(box)), starts_(box_.starts), array_strides_(RowMajorStrides(box_.array_dims)) {
  if (box_.strides.empty()) box_.strides.assign(box_.sizes.size(), 1);
  FERRY_CHECK(IsWellFormed());
  for (int64_t& stride : array_strides_) stride *= box_.element_bytes;
  region_ = RegionOf(box_, array_strides_);
}

bool BoxLayout::IsWellFormed() const {
  const size_t rank = box_.array_dims.size();
  if (box_.sizes.size() != rank || box_.strides.size() != rank || box_.starts.size() != rank) {
    return false;
  }
  return std::ranges::all_of(Sequence(std::ssize(box_.sizes)), [&](int64_t d) {
    return box_.sizes[d] >= 0 && box_.strides[d] > 0 && Extent(box_, d) <= box_.array_dims[d];
  });
}

int64_t BoxLayout::span_bytes() const {
  if (piece_bytes() == 0) return 0;
  int64_t size = box_.element_bytes;
  for (int64_t d = 0; d < std::ssize(box_.sizes); ++d)
    size += (Extent(box_, d) - 1) * array_strides_[d];
  return size;
}

int64_t BoxLayout::OffsetAt(DimSpan starts) const {
  if (piece_bytes() == 0) return 0;
  int64_t offset = 0;
  for (int64_t d = 0; d < std::ssize(starts); ++d) {
    const int64_t last = box_.array_dims[d] - Extent(box_, d);
    offset += ClampStart(box_.starts[d]->type, starts[d], last) * array_strides_[d];
  }
  return offset;
}

std::optional<int64_t> BoxLayout::constant_offset() const {
  if (!starts_.is_constant()) return std::nullopt;
  return OffsetAt(*starts_.Evaluate([](const ScalarExpr&) { return absl::StatusOr<int64_t>(0); }));
}

std::string BoxLayout::Describe(std::string_view preposition) const {
  std::string text = Cat("[", absl::StrJoin(box_.sizes, ","), "] ", preposition, " [",
                         absl::StrJoin(box_.array_dims, ","), "] at (", starts_.ToString(), ")");
  if (Product(box_.strides) != 1) Append(text, " by [", absl::StrJoin(box_.strides, ","), "]");
  return text;
}

}  // namespace ferry
