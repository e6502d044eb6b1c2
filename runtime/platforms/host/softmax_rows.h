// The passes over one row of a block of attention's scores, in the widest vectors that the CPU has.
#pragma once

#include <cstdint>

namespace ferry {

// RowMaximum and ExponentiateRow take only lengths that are multiples of this.
inline constexpr int64_t kRowMultiple = 16;

float RowMaximum(const float* row, int64_t length, float start);  // Passes over NaNs.

// Replaces each x by exp(x - high - low), which is not far above 1, and returns their sum.
float ExponentiateRow(float* row, int64_t length, float high, float low);

// Replaces each x by weight * (x - mean).
void WeighRow(float* row, const float* weights, int64_t length, float mean);

// For a few queries, against `keys` rows of `size` that lie `stride` apart, without a BLAS's
// packing.
void ScoreRow(const float* query, const float* matrix, int64_t keys, int64_t size, int64_t stride,
              float scale, float* row);
void AddWeightedRows(const float* weights, const float* matrix, int64_t keys, int64_t size,
                     int64_t stride, float* sum);

}  // namespace ferry
