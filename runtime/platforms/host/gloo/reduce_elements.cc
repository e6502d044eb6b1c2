#include "ferry/runtime/platforms/host/gloo/reduce_elements.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "ferry/runtime/platforms/host/float_blocks.h"

namespace ferry {
namespace {

// Integers wrap, which only unsigned ones may in C++.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
void ReduceAs(Opcode reduction, void* out, const void* a, const void* b, int64_t count) {
  const auto apply = [&](auto combine) {
    const T* first = static_cast<const T*>(a);
    std::transform(first, first + count, static_cast<const T*>(b), static_cast<T*>(out),
                   [&](T x, T y) { return static_cast<T>(combine(x, y)); });
  };
  switch (reduction) {
    case Opcode::kAdd:
      return apply([](Wrapping<T> x, Wrapping<T> y) { return x + y; });
    case Opcode::kMultiply:
      return apply([](Wrapping<T> x, Wrapping<T> y) { return x * y; });
    case Opcode::kMaximum:
      return apply([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    default:
      return apply([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
  }
}

void ReduceNarrow(Opcode reduction, ElementType type, void* out, const void* a, const void* b,
                  int64_t count) {
  constexpr int64_t kBlock = 1024;
  std::array<float, kBlock> x, y;
  for (int64_t done = 0; done < count; done += kBlock) {
    const BlockCopy block = {.rows = 1, .columns = std::min(kBlock, count - done)};
    WidenBlock(type, a, done, x.data(), block);
    WidenBlock(type, b, done, y.data(), block);
    ReduceAs<float>(reduction, x.data(), x.data(), y.data(), block.columns);
    NarrowBlock(x.data(), type, out, done, block);
  }
}

}  // namespace

void ReduceElements(Opcode reduction, ElementType type, void* out, const void* a, const void* b,
                    int64_t count) {
  switch (type) {
    case ElementType::kS8:
      return ReduceAs<int8_t>(reduction, out, a, b, count);
    case ElementType::kU8:
      return ReduceAs<uint8_t>(reduction, out, a, b, count);
    case ElementType::kS32:
      return ReduceAs<int32_t>(reduction, out, a, b, count);
    case ElementType::kU32:
      return ReduceAs<uint32_t>(reduction, out, a, b, count);
    case ElementType::kS64:
      return ReduceAs<int64_t>(reduction, out, a, b, count);
    case ElementType::kU64:
      return ReduceAs<uint64_t>(reduction, out, a, b, count);
    case ElementType::kF32:
      return ReduceAs<float>(reduction, out, a, b, count);
    case ElementType::kF64:
      return ReduceAs<double>(reduction, out, a, b, count);
    default:
      return ReduceNarrow(reduction, type, out, a, b, count);
  }
}

}  // namespace ferry
