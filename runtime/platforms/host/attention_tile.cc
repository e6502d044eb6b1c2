#include "ferry/runtime/platforms/host/attention_tile.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>

#include "ferry/runtime/platforms/host/float_blocks.h"
#include "ferry/runtime/platforms/host/softmax_rows.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// A score this far below a row's highest has a weight of exactly zero.
constexpr float kOutweighed = 104;
// Up to this many rows, packing the keys would cost more than multiplying them.
constexpr int64_t kMostUnpackedRows = 4;

int64_t Length(KeyRange keys) { return keys.end - keys.begin; }
int64_t Padded(KeyRange keys) { return RoundUp(Length(keys), kRowMultiple); }

void WidenRow(ElementType type, const void* from, int64_t length, float* to) {
  WidenBlock(type, from, 0, to, {1, length});
}

// Pieces end at multiples of the block, wherever the range begins.
template <typename Body>
void ForEachBlock(KeyRange keys, Body body) {
  while (keys.begin < keys.end) {
    const int64_t end = std::min(keys.end, RoundUp(keys.begin + 1, AttentionTile::kKeys));
    body(KeyRange{keys.begin, end});
    keys.begin = end;
  }
}

}  // namespace

void StoreRow(float* row, int64_t length, float factor, ElementType type, void* to) {
  std::transform(row, row + length, row, [factor](float x) { return x * factor; });
  if (to != row) NarrowBlock(row, type, to, 0, {1, length});
}

AttentionTile::AttentionTile(const AttentionDescriptor& attention, const AttentionBuffers& buffers,
                             OpenBlas::Gemm* sgemm)
    : a_(attention),
      buffers_(buffers),
      in_(buffers.operands),
      sgemm_(sgemm),
      hidden_(static_cast<float>(attention.hidden_score)) {
  const int64_t head = RoundUp(a_.head_size, kRowMultiple);
  const int64_t value = RoundUp(a_.value_size, kRowMultiple);
  const int64_t block = kKeys + kRowMultiple;  // Rows a power of two apart would share cache sets.
  const std::array<std::tuple<FloatRows*, int64_t, int64_t>, 8> parts = {
      {{&queries_, kRows, head},
       {&outputs_, kRows, value},
       {&query_sums_, kRows, head},
       {&keys_, kKeys, head},
       {&values_, kKeys, value},
       {&scores_, kRows, block},
       {&gradients_, kRows, block},
       {&spare_, 1, std::max(block, value)}}};
  size_t floats = kRowMultiple;
  for (const auto& [part, rows, stride] : parts) floats += rows * stride;
  thread_local std::vector<float> memory;
  memory.resize(std::max(memory.size(), floats));
  void* start = memory.data();
  size_t bytes = floats * sizeof(float);
  auto* next = static_cast<float*>(std::align(kRowMultiple * sizeof(float), 1, start, bytes));
  for (const auto& [part, rows, stride] : parts) {
    *part = {next, stride};
    next += rows * stride;
  }
}

void* AttentionTile::At(DeviceMemory array, int64_t offset) const {
  return static_cast<std::byte*>(array.data) + offset * ByteWidth(a_.type);
}

void* AttentionTile::At(DeviceMemory array, const HeadStrides& strides, const Row& row) const {
  return At(array, strides.Offset(batch_, row.head, row.query));
}

void AttentionTile::MoveTo(int64_t head, int64_t first_row) {
  const int64_t group = a_.group_size();
  batch_ = head / a_.key_heads;
  key_head_ = head % a_.key_heads;
  offset_ = a_.has_offsets ? static_cast<const int32_t*>(in_.offsets.data)[batch_] : 0;
  rows_.resize(std::min(kRows, group * a_.queries - first_row));
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    Row& row = rows_[i] = {key_head_ * group + (first_row + i) % group, (first_row + i) / group};
    row.number = (batch_ * a_.heads + row.head) * a_.queries + row.query;
  }
}

FloatRows AttentionTile::KeyRows(DeviceMemory array, const HeadStrides& strides, KeyRange keys,
                                 int64_t size, FloatRows room) const {
  const auto row = [&](int64_t key) { return At(array, strides.Offset(batch_, key_head_, key)); };
  if (a_.type == ElementType::kF32) return {static_cast<float*>(row(keys.begin)), strides.position};
  WidenBlock(a_.type, row(keys.begin), 0, room.data,
             {Length(keys), size, strides.position, room.stride});
  return room;
}

KeyRange AttentionTile::KeysInBand() const {
  const KeyRange seen = a_.KeysSeenBy(rows_.front().query, rows_.back().query, offset_);
  return seen.begin < seen.end ? seen : KeyRange{};
}

bool AttentionTile::HiddenKeysWeigh() const {
  return !std::ranges::all_of(rows_,
                              [&](const Row& row) { return row.high - hidden_ > kOutweighed; });
}

void AttentionTile::Hide(const Row& row, KeyRange keys, float value, float* scores) const {
  const KeyRange seen = a_.KeysSeenBy(row.query, row.query, offset_);
  const auto place = [&](int64_t key) {
    return scores + std::clamp(key, keys.begin, keys.end) - keys.begin;
  };
  std::fill(scores, place(seen.begin), value);
  std::fill(place(seen.end), place(keys.end), value);
  if (!a_.mask) return;
  const uint8_t* shown = static_cast<const uint8_t*>(in_.mask.data) +
                         a_.mask->Offset(batch_, row.head, row.query, keys.begin);
  if (a_.mask->key == 0) {
    if (*shown == 0) std::fill_n(scores, Length(keys), value);
    return;
  }
  for (int64_t i = 0; i < Length(keys); ++i) scores[i] = shown[i] != 0 ? scores[i] : value;
}

void AttentionTile::Score(KeyRange keys, FloatRows key_rows) {
  const int64_t count = Length(keys);
  OverFeatures(queries_, key_rows, count, a_.head_size, static_cast<float>(a_.scale), scores_);
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    float* scores = scores_[i];
    if (a_.bias) {
      const int64_t first = a_.bias->Offset(batch_, rows_[i].head, rows_[i].query, keys.begin);
      WidenRow(a_.bias_type, in_.bias.Part(first * ByteWidth(a_.bias_type), 0).data,
               a_.bias->key == 0 ? 1 : count, spare_[0]);
      if (a_.bias->key == 0) std::fill_n(spare_[0] + 1, count, *spare_[0]);
      std::transform(scores, scores + count, spare_[0], scores, std::plus());
    }
    Hide(rows_[i], keys, hidden_, scores);
    std::fill(scores + count, scores + Padded(keys), -kInfinity);
  }
}

void AttentionTile::AttendTo(KeyRange keys) {
  Score(keys, KeyRows(in_.key, a_.key, keys, a_.head_size, keys_));
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    Row& row = rows_[i];
    const float largest = RowMaximum(scores_[i], Padded(keys), row.high);
    if (largest > row.high) {
      const float decay = std::exp(row.high - largest);
      std::transform(outputs_[i], outputs_[i] + a_.value_size, outputs_[i],
                     [decay](float x) { return x * decay; });
      row.low *= decay;
      row.high = largest;
    }
    row.low += ExponentiateRow(scores_[i], Padded(keys), largest == -kInfinity ? 0 : largest, 0);
  }
  OverKeys(scores_, KeyRows(in_.value, a_.value, keys, a_.value_size, values_), Length(keys),
           a_.value_size, outputs_);
}

void AttentionTile::Attend() {
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    WidenRow(a_.type, At(in_.query, a_.query, rows_[i]), a_.head_size, queries_[i]);
    std::fill_n(outputs_[i], a_.value_size, 0);
    rows_[i].high = -kInfinity;
  }
  const auto attend = [this](KeyRange keys) { AttendTo(keys); };
  const KeyRange band = KeysInBand();
  ForEachBlock(band, attend);
  if (HiddenKeysWeigh()) {
    ForEachBlock({0, band.begin}, attend);
    ForEachBlock({band.end, a_.keys}, attend);
  }
  auto* statistics = static_cast<float*>(in_.statistics.data);
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    const Row& row = rows_[i];
    StoreRow(outputs_[i], a_.value_size, 1 / row.low, a_.type, At(in_.output, a_.output, row));
    const float log = std::log(row.low);
    statistics[row.number] = row.high + log;
    statistics[a_.row_count() + row.number] = row.high - statistics[row.number] + log;
  }
}

void AttentionTile::Differentiate(KeyRange keys, bool of_queries, FloatRows key_sums,
                                  FloatRows value_sums) {
  const auto* statistics = static_cast<const float*>(in_.statistics.data);
  for (Row& row : rows_) {
    row.high = statistics[row.number];
    row.low = statistics[a_.row_count() + row.number];
  }
  if (const KeyRange band = KeysInBand(); !HiddenKeysWeigh()) {
    keys = {std::max(keys.begin, band.begin), std::min(keys.end, band.end)};
  }
  if (Length(keys) <= 0 && !of_queries) return;
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    WidenRow(a_.type, At(in_.query, a_.query, rows_[i]), a_.head_size, queries_[i]);
    WidenRow(a_.type, At(in_.output_gradient, a_.output, rows_[i]), a_.value_size, outputs_[i]);
    WidenRow(a_.type, At(in_.output, a_.output, rows_[i]), a_.value_size, spare_[0]);
    ScoreRow(outputs_[i], spare_[0], 1, a_.value_size, 0, 1, &rows_[i].mean);
    std::fill_n(query_sums_[i], a_.head_size, 0);
  }
  ForEachBlock(keys, [&](KeyRange block) {
    const int64_t count = Length(block);
    const FloatRows key_rows = KeyRows(in_.key, a_.key, block, a_.head_size, keys_);
    Score(block, key_rows);
    OverFeatures(outputs_, KeyRows(in_.value, a_.value, block, a_.value_size, values_), count,
                 a_.value_size, 1, gradients_);
    for (int64_t i = 0; i < std::ssize(rows_); ++i) {
      ExponentiateRow(scores_[i], Padded(block), rows_[i].high, rows_[i].low);
      WeighRow(gradients_[i], scores_[i], count, rows_[i].mean);
      Hide(rows_[i], block, 0, gradients_[i]);
    }
    if (of_queries) OverKeys(gradients_, key_rows, count, a_.head_size, query_sums_);
    if (key_sums.data == nullptr) return;
    OverRows(gradients_, queries_, count, a_.head_size, {key_sums[block.begin], key_sums.stride});
    OverRows(scores_, outputs_, count, a_.value_size, {value_sums[block.begin], value_sums.stride});
  });
  for (int64_t i = 0; of_queries && i < std::ssize(rows_); ++i) {
    StoreRow(query_sums_[i], a_.head_size, static_cast<float>(a_.scale), a_.type,
             At(buffers_.query_gradient, a_.query, rows_[i]));
  }
}

void AttentionTile::OverFeatures(FloatRows rows, FloatRows keys, int64_t count, int64_t size,
                                 float scale, FloatRows block) const {
  const int64_t height = std::ssize(rows_);
  if (height > kMostUnpackedRows)
    return Multiply("N", "T", {height, count, size}, scale, rows, keys, 0, block);
  for (int64_t i = 0; i < height; ++i)
    ScoreRow(rows[i], keys.data, count, size, keys.stride, scale, block[i]);
}

void AttentionTile::OverKeys(FloatRows block, FloatRows keys, int64_t count, int64_t size,
                             FloatRows sums) const {
  const int64_t height = std::ssize(rows_);
  if (height > kMostUnpackedRows)
    return Multiply("N", "N", {height, size, count}, 1, block, keys, 1, sums);
  for (int64_t i = 0; i < height; ++i)
    AddWeightedRows(block[i], keys.data, count, size, keys.stride, sums[i]);
}

void AttentionTile::OverRows(FloatRows block, FloatRows rows, int64_t count, int64_t size,
                             FloatRows sums) const {
  Multiply("T", "N", {count, size, std::ssize(rows_)}, 1, block, rows, 1, sums);
}

// A row-major product is the column-major one of its factors exchanged.
void AttentionTile::Multiply(const char* op_x, const char* op_y, std::array<int64_t, 3> mnk,
                             float alpha, FloatRows x, FloatRows y, float beta,
                             FloatRows product) const {
  const auto [m, n, k, ldx, ldy, ldp] = std::array{
      static_cast<int>(mnk[0]),   static_cast<int>(mnk[1]),   static_cast<int>(mnk[2]),
      static_cast<int>(x.stride), static_cast<int>(y.stride), static_cast<int>(product.stride)};
  sgemm_(op_y, op_x, &n, &m, &k, &alpha, y.data, &ldy, x.data, &ldx, &beta, product.data, &ldp, 1,
         1);
}

}  // namespace ferry
