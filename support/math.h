// Binary units of size, and rounding of integers.
#pragma once

#include <bit>
#include <cstdint>

namespace ferry {

inline constexpr int64_t kKiB = int64_t{1} << 10;
inline constexpr int64_t kMiB = int64_t{1} << 20;
inline constexpr int64_t kGiB = int64_t{1} << 30;

// For value >= 0 and divisor > 0.
constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

constexpr int64_t RoundDown(int64_t value, int64_t multiple) { return value - value % multiple; }

constexpr int64_t CeilPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

// At least 1.
constexpr int64_t FloorPowerOfTwo(int64_t value) {
  return value < 1 ? 1 : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value)));
}

}  // namespace ferry
