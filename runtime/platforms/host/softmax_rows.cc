#include "ferry/runtime/platforms/host/softmax_rows.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "ferry/runtime/platforms/host/for_each_cpu.h"

namespace ferry {
namespace {

// One partial result for each position in a vector, so that the compiler need not reorder a sum.
using Lanes [[gnu::aligned(4), gnu::may_alias]] =
    float __attribute__((vector_size(kRowMultiple * sizeof(float))));
static_assert(alignof(Lanes) == alignof(float));
using Words = uint32_t __attribute__((vector_size(sizeof(Lanes))));

[[gnu::always_inline]] inline float Sum(const Lanes& lanes) {
  float sum = 0;
  for (int i = 0; i < kRowMultiple / 4; ++i)
    sum += (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]);
  return sum;
}

FERRY_FOR_EACH_CPU float Maximum(const float* row, int64_t length, float start) {
  Lanes largest = Lanes{} + start;
  for (int64_t i = 0; i < length; i += kRowMultiple) {
    const Lanes x = *reinterpret_cast<const Lanes*>(row + i);
    largest = x > largest ? x : largest;
  }
  for (int i = 0; i < kRowMultiple; ++i) start = std::max(start, float{largest[i]});
  return start;
}

// exp(x) = 2^n exp(r), with n the nearest integer to x / ln 2, and Taylor's series for exp(r).
FERRY_FOR_EACH_CPU float Exponentiate(float* row, int64_t length, float high, float low) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Leaves n's biased exponent in the lowest bits.
  constexpr float kLn2High = 0x1.62e4p-1F;     // Short enough for n times it to be exact.
  constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  constexpr float kUnderflow = -87;
  Lanes sums = {};
  for (int64_t i = 0; i < length; i += kRowMultiple) {
    Lanes& place = *reinterpret_cast<Lanes*>(row + i);
    const Lanes x = place - high - low;
    const Lanes rounded = x * std::numbers::log2e_v<float> + kRounder;
    const Lanes n = rounded - kRounder;
    const Lanes r = x - n * kLn2High - n * kLn2Low;
    Lanes series = r * (1.0F / 720) + 1.0F / 120;
    for (const float term : {1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) series = series * r + term;
    const auto power = __builtin_bit_cast(Lanes, __builtin_bit_cast(Words, rounded) << 23);
    place = x < kUnderflow ? Lanes{} : series * power;
    sums += place;
  }
  return Sum(sums);
}

FERRY_FOR_EACH_CPU void Weigh(float* __restrict row, const float* weights, int64_t length,
                              float mean) {
  for (int64_t i = 0; i < length; ++i) row[i] = weights[i] * (row[i] - mean);
}

FERRY_FOR_EACH_CPU void Score(const float* query, const float* matrix, int64_t keys, int64_t size,
                              int64_t stride, float scale, float* row) {
  for (int64_t key = 0; key < keys; ++key, matrix += stride) {
    Lanes sums = {};
    int64_t i = 0;
    for (; i + kRowMultiple <= size; i += kRowMultiple) {
      sums +=
          *reinterpret_cast<const Lanes*>(query + i) * *reinterpret_cast<const Lanes*>(matrix + i);
    }
    row[key] = scale * std::inner_product(query + i, query + size, matrix + i, Sum(sums));
  }
}

FERRY_FOR_EACH_CPU void AddWeighted(const float* weights, const float* matrix, int64_t keys,
                                    int64_t size, int64_t stride, float* __restrict sum) {
  for (int64_t key = 0; key < keys; ++key, matrix += stride) {
    for (int64_t i = 0; i < size; ++i) sum[i] += weights[key] * matrix[i];
  }
}

}  // namespace

float RowMaximum(const float* row, int64_t length, float start) {
  return Maximum(row, length, start);
}

float ExponentiateRow(float* row, int64_t length, float high, float low) {
  return Exponentiate(row, length, high, low);
}

void WeighRow(float* row, const float* weights, int64_t length, float mean) {
  Weigh(row, weights, length, mean);
}

void ScoreRow(const float* query, const float* matrix, int64_t keys, int64_t size, int64_t stride,
              float scale, float* row) {
  Score(query, matrix, keys, size, stride, scale, row);
}

void AddWeightedRows(const float* weights, const float* matrix, int64_t keys, int64_t size,
                     int64_t stride, float* sum) {
  AddWeighted(weights, matrix, keys, size, stride, sum);
}

}  // namespace ferry
