#include "ferry/api/pjrt/host_arrays.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "ferry/runtime/device/copy_region.h"
#include "ferry/support/strings.h"

namespace ferry::pjrt {
namespace {

// By the API's numbers. Ferry has the types that HLO text can have.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"invalid",    "pred",   "s8",       "s16",           "s32",
     "s64",        "u8",     "u16",      "u32",           "u64",
     "f16",        "f32",    "f64",      "bf16",          "c64",
     "c128",       "f8e5m2", "f8e4m3fn", "f8e4m3b11fnuz", "f8e5m2fnuz",
     "f8e4m3fnuz", "s4",     "u4",       "token",         "s2",
     "u2",         "f8e4m3", "f8e3m4",   "f8e8m0fnu",     "f4e2m1fn"});
static_assert(kTypeNames[PJRT_Buffer_Type_BF16] == "bf16" &&
              kTypeNames[PJRT_Buffer_Type_TOKEN] == "token" &&
              kTypeNames[PJRT_Buffer_Type_F4E2M1FN] == "f4e2m1fn");

Dims DenseStrides(const Shape& shape) {
  Dims strides = RowMajorStrides(shape.dims());
  for (int64_t& stride : strides) stride *= ByteWidth(shape.type());
  return strides;
}

void CopyElements(const Shape& shape, const void* from, DimSpan from_strides, void* to,
                  DimSpan to_strides) {
  if (shape.byte_size() == 0) return;
  const StridedRegion region = {Joined(shape.dims(), {ByteWidth(shape.type())}),
                                Joined(from_strides, {}), Joined(to_strides, {})};
  RegionCopy{{const_cast<void*>(from)}, {to}, MergeDimensions(region)}.RunOnThreadPool();
}

}  // namespace

absl::StatusOr<ElementType> TypeFrom(PJRT_Buffer_Type type) {
  static const auto types = [] {
    std::array<std::optional<ElementType>, kTypeNames.size()> parsed;
    std::ranges::transform(kTypeNames, parsed.begin(), ParseElementType);
    return parsed;
  }();
  const auto number = static_cast<size_t>(type);
  if (const std::optional<ElementType> known =
          number < types.size() ? types[number] : std::nullopt) {
    return *known;
  }
  return absl::UnimplementedError(
      Cat("Ferry does not support the element type ",
          number < types.size() ? Cat(kTypeNames[number]) : Cat(number)));
}

PJRT_Buffer_Type TypeFor(ElementType type) {
  return static_cast<PJRT_Buffer_Type>(std::ranges::find(kTypeNames, Spelling(type)) -
                                       kTypeNames.begin());
}

int64_t HostBytes(const Shape& shape) { return shape.element_count() * ByteWidth(shape.type()); }

absl::StatusOr<Dims> StridesOf(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout) {
  if (layout == nullptr) return DenseStrides(shape);
  if (layout->type != PJRT_Buffer_MemoryLayout_Type_Tiled || layout->tiled.num_tiles > 0 ||
      !std::ranges::is_permutation(
          DimSpan(layout->tiled.minor_to_major, layout->tiled.minor_to_major_size),
          Sequence(shape.rank()))) {
    return absl::UnimplementedError("Ferry takes only layouts that are an order of the dimensions");
  }
  Dims strides(shape.rank());
  int64_t stride = ByteWidth(shape.type());
  for (const int64_t dim : DimSpan(layout->tiled.minor_to_major, shape.rank())) {
    strides[dim] = std::exchange(stride, stride * shape.dim(dim));
  }
  return strides;
}

bool IsLikeBuffer(const Shape& shape, DimSpan strides) {
  int64_t dense = ByteWidth(shape.type());
  for (int64_t dim = shape.rank(); dim-- > 0; dense *= shape.dim(dim)) {
    if (shape.dim(dim) > 1 && strides[dim] != dense) return false;
  }
  return !IsPacked(shape.type());
}

std::unique_ptr<std::byte[]> ToBufferBytes(const Shape& shape, const void* array, DimSpan strides) {
  auto bytes = std::make_unique_for_overwrite<std::byte[]>(HostBytes(shape) + 1);
  CopyElements(shape, array, strides, bytes.get(), DenseStrides(shape));
  if (!IsPacked(shape.type())) return bytes;
  bytes[HostBytes(shape)] = {};  // The partner of an odd last element.
  for (int64_t i = 0, count = shape.byte_size(); i < count; ++i) {
    bytes[i] = (bytes[2 * i] & std::byte{0xF}) | bytes[2 * i + 1] << 4;
  }
  return bytes;
}

void FromBufferBytes(const Shape& shape, const std::byte* bytes, void* array, DimSpan strides) {
  std::vector<std::byte> unpacked(IsPacked(shape.type()) ? shape.element_count() : 0);
  for (size_t i = 0; i < unpacked.size(); ++i) {
    unpacked[i] = bytes[i / 2] >> (i % 2 * 4) & std::byte{0xF};
  }
  CopyElements(shape, unpacked.empty() ? bytes : unpacked.data(), DenseStrides(shape), array,
               strides);
}

}  // namespace ferry::pjrt
