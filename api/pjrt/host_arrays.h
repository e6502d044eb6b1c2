// Arrays as PJRT has them in the caller's memory: with any strides, and with a byte for each 4-bit
// element.
#pragma once

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "ferry/ir/shape.h"
#include "pjrt_c_api.h"

namespace ferry::pjrt {

absl::StatusOr<ElementType> TypeFrom(PJRT_Buffer_Type type);
PJRT_Buffer_Type TypeFor(ElementType type);

int64_t HostBytes(const Shape& shape);
// In bytes. Those of a row-major array if `layout` is null.
absl::StatusOr<Dims> StridesOf(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout);

// Whether such an array has the very bytes of a buffer.
bool IsLikeBuffer(const Shape& shape, DimSpan strides);
std::unique_ptr<std::byte[]> ToBufferBytes(const Shape& shape, const void* array, DimSpan strides);
void FromBufferBytes(const Shape& shape, const std::byte* bytes, void* array, DimSpan strides);

}  // namespace ferry::pjrt
