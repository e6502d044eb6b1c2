// The work of one CPU thread on some of the queries that share a head of keys.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/runtime/library/attention_library.h"
#include "ferry/runtime/platforms/host/openblas.h"

namespace ferry {

// Rows of f32.
struct FloatRows {
  float* data = nullptr;
  int64_t stride = 0;
  float* operator[](int64_t row) const { return data + row * stride; }
};

// Scales `row` in place, and writes it in `type`.
void StoreRow(float* row, int64_t length, float factor, ElementType type, void* to);

// Rows count the heads of a group first, and then positions, so that a tile hugs the band.
class AttentionTile {
 public:
  static constexpr int64_t kRows = 192;
  static constexpr int64_t kKeys = 256;

  AttentionTile(const AttentionDescriptor& attention, const AttentionBuffers& buffers,
                OpenBlas::Gemm* sgemm);

  // `head` counts the heads of keys through the whole batch.
  void MoveTo(int64_t head, int64_t first_row);

  void Attend();

  // Writes the queries' gradient, which needs all keys, and adds to the unscaled gradients of
  // `keys` in those sums that have data. Sums come out the same however the work is divided.
  void Differentiate(KeyRange keys, bool of_queries, FloatRows key_sums, FloatRows value_sums);

 private:
  struct Row {
    int64_t head = 0;
    int64_t query = 0;
    int64_t number = 0;  // Among the statistics.
    float high = 0;      // In the forward pass, the largest score so far.
    float low = 0;       // In the forward pass, the sum of weights.
    float mean = 0;      // Of the weights' gradients.
  };

  void* At(DeviceMemory array, int64_t offset) const;
  void* At(DeviceMemory array, const HeadStrides& strides, const Row& row) const;
  FloatRows KeyRows(DeviceMemory array, const HeadStrides& strides, KeyRange keys, int64_t size,
                    FloatRows room) const;
  KeyRange KeysInBand() const;
  bool HiddenKeysWeigh() const;
  void Hide(const Row& row, KeyRange keys, float value, float* scores) const;
  void Score(KeyRange keys, FloatRows key_rows);
  void AttendTo(KeyRange keys);

  // With a block of scores as the product or the first factor. The last two add to their result.
  void OverFeatures(FloatRows rows, FloatRows keys, int64_t count, int64_t size, float scale,
                    FloatRows block) const;
  void OverKeys(FloatRows block, FloatRows keys, int64_t count, int64_t size, FloatRows sums) const;
  void OverRows(FloatRows block, FloatRows rows, int64_t count, int64_t size, FloatRows sums) const;
  void Multiply(const char* op_x, const char* op_y, std::array<int64_t, 3> mnk, float alpha,
                FloatRows x, FloatRows y, float beta, FloatRows product) const;

  const AttentionDescriptor& a_;
  const AttentionBuffers& buffers_;
  const AttentionOperands<DeviceMemory>& in_;
  OpenBlas::Gemm* sgemm_;
  const float hidden_;
  int64_t batch_ = 0;
  int64_t key_head_ = 0;
  int64_t offset_ = 0;
  std::vector<Row> rows_;
  FloatRows queries_, outputs_, query_sums_, keys_, values_, scores_, gradients_, spare_;
};

}  // namespace ferry
