// The inner loop of the CPU's convolutions.
#pragma once

#include <cstdint>

#include "absl/types/span.h"

namespace ferry {

// sums[r][c] = the sum over t of values[rows[r] + terms[t]] * panel[t][c]. The two tables spare a
// convolution its matrix of patches.
struct IndexedProduct {
  static constexpr int64_t kNarrow = 8;
  static constexpr int64_t kWide = 16;
  // Whole register tiles are computed, so `rows` and `sums` go on to a multiple of this.
  static constexpr int64_t kRowMultiple = 24;

  const float* values = nullptr;
  absl::Span<const int32_t> rows;
  absl::Span<const int32_t> terms;
  const float* panel = nullptr;
  float* sums = nullptr;
  int64_t width = kNarrow;  // Of `panel` and `sums`. Or kWide.
  bool accumulates = false;
};

void Multiply(const IndexedProduct& product);

}  // namespace ferry
