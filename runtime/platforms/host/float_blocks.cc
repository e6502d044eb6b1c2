#include "ferry/runtime/platforms/host/float_blocks.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "ferry/runtime/platforms/host/for_each_cpu.h"

namespace ferry {
namespace {

float WidenBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Scaling moves the exponent to its new bias, for subnormal numbers too.
float WidenF16(uint16_t bits) {
  const uint32_t magnitude = uint32_t{bits & 0x7fffU} << 13;
  const auto finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  const uint32_t wide = (bits & 0x7c00) == 0x7c00 ? magnitude | 0x7f800000 : finite;
  return std::bit_cast<float>(wide | (uint32_t{bits & 0x8000U} << 16));
}

uint16_t NarrowToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

uint16_t NarrowToF16(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }

template <auto kConvert, typename From, typename To>
[[gnu::always_inline]] inline void ConvertRows(const From* from, To* to, BlockCopy block) {
  for (int64_t row = 0; row < block.rows; ++row, from += block.from_pitch, to += block.to_pitch) {
    for (int64_t column = 0; column < block.columns; ++column) to[column] = kConvert(from[column]);
  }
}

FERRY_FOR_EACH_CPU void WidenRows(bool is_bf16, const uint16_t* from, float* to, BlockCopy block) {
  is_bf16 ? ConvertRows<WidenBf16>(from, to, block) : ConvertRows<WidenF16>(from, to, block);
}

FERRY_FOR_EACH_CPU void NarrowRows(bool is_bf16, const float* from, uint16_t* to, BlockCopy block) {
  is_bf16 ? ConvertRows<NarrowToBf16>(from, to, block) : ConvertRows<NarrowToF16>(from, to, block);
}

FERRY_FOR_EACH_CPU void CopyRows(const float* from, float* to, BlockCopy block) {
  const auto copy = [&](int64_t rows, int64_t columns) __attribute__((always_inline)) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * block.to_pitch, from + row * block.from_pitch,
                  columns * sizeof(float));
    }
  };
  // A row of a constant size takes no call. These are the sizes of a convolution's blocks.
  if (block.from_pitch == block.columns && block.to_pitch == block.columns) {
    copy(1, block.rows * block.columns);
  } else if (block.columns == 1) {
    copy(block.rows, 1);
  } else if (block.columns == 8) {
    copy(block.rows, 8);
  } else if (block.columns == 16) {
    copy(block.rows, 16);
  } else {
    copy(block.rows, block.columns);
  }
}

}  // namespace

void WidenBlock(ElementType type, const void* from, int64_t offset, float* to, BlockCopy block) {
  if (type == ElementType::kF32)
    return CopyRows(static_cast<const float*>(from) + offset, to, block);
  WidenRows(type == ElementType::kBF16, static_cast<const uint16_t*>(from) + offset, to, block);
}

void NarrowBlock(const float* from, ElementType type, void* to, int64_t offset, BlockCopy block) {
  if (type == ElementType::kF32) return CopyRows(from, static_cast<float*>(to) + offset, block);
  NarrowRows(type == ElementType::kBF16, from, static_cast<uint16_t*>(to) + offset, block);
}

}  // namespace ferry
