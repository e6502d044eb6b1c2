// Attention in the terms of a library, which every platform runs alike. See ir/attention.h for its
// meaning.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>

#include "ferry/ir/attributes.h"

namespace ferry {

// In elements, for a dense array whose features are adjacent.
struct HeadStrides {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t position = 0;

  int64_t Offset(int64_t b, int64_t h, int64_t p) const {
    return b * batch + h * head + p * position;
  }
  friend auto operator<=>(const HeadStrides&, const HeadStrides&) = default;
};

// In elements, for a bias or a mask. Zero along an axis that it is repeated on.
struct ScoreStrides {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t query = 0;
  int64_t key = 0;

  int64_t Offset(int64_t b, int64_t h, int64_t q, int64_t k) const {
    return b * batch + h * head + q * query + k * key;
  }
  friend auto operator<=>(const ScoreStrides&, const ScoreStrides&) = default;
};

// Positions from `begin` to just before `end`. Empty if begin >= end.
struct KeyRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// A gradient has the strides of its array. The statistics are dense.
struct AttentionDescriptor {
  // Of queries, keys, values, the output and their gradients.
  ElementType type = ElementType::kF32;
  bool is_gradient = false;
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t key_heads = 1;  // Divides `heads`.
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t head_size = 1;   // Of queries and keys.
  int64_t value_size = 1;  // Of values and the output.
  HeadStrides query;
  HeadStrides key;
  HeadStrides value;
  HeadStrides output;

  double scale = 1;
  Band band;
  double hidden_score = 0;
  std::optional<ScoreStrides> bias;
  ElementType bias_type = ElementType::kF32;
  std::optional<ScoreStrides> mask;
  bool has_offsets = false;
  bool has_bias_gradient = false;

  int64_t group_size() const { return heads / key_heads; }
  int64_t row_count() const { return batch * heads * queries; }

  // What the band shows to any of the queries from `first` to `last`.
  KeyRange KeysSeenBy(int64_t first, int64_t last, int64_t offset = 0) const {
    return {band.lowest ? std::max<int64_t>(0, first + offset + *band.lowest) : 0,
            band.highest ? std::min(keys, last + offset + *band.highest + 1) : keys};
  }

  // Whether some query may see no key at all.
  bool MayHideWholeRows() const {
    const KeyRange first = KeysSeenBy(0, 0);
    const KeyRange last = KeysSeenBy(queries - 1, queries - 1);
    return mask || has_offsets || first.begin >= first.end || last.begin >= last.end;
  }

  friend auto operator<=>(const AttentionDescriptor&, const AttentionDescriptor&) = default;
};

}  // namespace ferry
