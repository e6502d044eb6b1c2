#include "ferry/runtime/platforms/host/indexed_product.h"

#include "ferry/runtime/platforms/host/for_each_cpu.h"

namespace ferry {
namespace {

using Lanes [[gnu::aligned(4), gnu::may_alias]] = float __attribute__((vector_size(32)));
static_assert(alignof(Lanes) == alignof(float));
constexpr int64_t kLanes = sizeof(Lanes) / sizeof(float);

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void MultiplyTile(const IndexedProduct& product, int64_t first_row) {
  static_assert(IndexedProduct::kRowMultiple % kRows == 0);
  const float* values[kRows];
  for (int r = 0; r < kRows; ++r) values[r] = product.values + product.rows.data()[first_row + r];
  Lanes tile[kRows][kVectors] = {};
  // NOLINTNEXTLINE(modernize-use-auto): that would drop the type's loose alignment.
  const Lanes* panel = reinterpret_cast<const Lanes*>(product.panel);
  for (const int64_t term : product.terms) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const float value = values[r][term];
      for (int v = 0; v < kVectors; ++v) tile[r][v] += value * panel[v];
    }
    panel += kVectors;
  }
  Lanes* sums = reinterpret_cast<Lanes*>(product.sums) + first_row * kVectors;
  const bool accumulates = product.accumulates;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r, sums += kVectors) {
    for (int v = 0; v < kVectors; ++v) sums[v] = accumulates ? sums[v] + tile[r][v] : tile[r][v];
  }
}

// The tiles have enough sums to hide a multiply-add's latency, and fit sixteen registers.
FERRY_FOR_EACH_CPU void MultiplyTiles(const IndexedProduct& product) {
  const int64_t rows = std::ssize(product.rows);
  if (product.width == kLanes) {
    for (int64_t row = 0; row < rows; row += 8) MultiplyTile<8, 1>(product, row);
  } else {
    for (int64_t row = 0; row < rows; row += 6) MultiplyTile<6, 2>(product, row);
  }
}

}  // namespace

void Multiply(const IndexedProduct& product) { MultiplyTiles(product); }

}  // namespace ferry
