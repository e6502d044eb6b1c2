// Ferry's own two operations for softmax(scale Q K' + bias) V, which hold no matrix of scores.
//
//   attention(Q, K, V, [bias], [mask], [offsets]) -> (output, statistics)
//   attention-gradient(the same, output, statistics, d_output) -> (dQ, dK, dV, [d_bias])
//
// Q, K, V and the output are [batch, position, head, feature], or with the head before the
// position. Adjacent heads of Q share one of K and V. The bias and the mask are [batch, head,
// query, key], with size 1 where they repeat. `offsets` is s32[batch], and is added to a query's
// position.
//
// A key outside the band, or false in the mask, gets `hidden_score` in place of its score. So a
// query that sees nothing averages the values, or is NaN if that score is minus infinity.
//
// The statistics are [2, batch, head, query]: two terms whose sum is a row's log-sum-exp. In one
// float, a huge score would absorb the logarithm of the sum.
#pragma once

#include <cstdint>

#include "ferry/ir/attention_descriptor.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// Bounds of a band are at most this far from zero, so that positions fit 32 bits.
inline constexpr int64_t kFarthestBand = int64_t{1} << 30;

// A score this low gets a softmax weight of zero beside any ordinary score, so hidden keys may be
// skipped.
inline constexpr double kHighestHiddenScore = -9000;

inline bool IsAttention(const Instruction& op) {
  return op.Is(Opcode::kAttention) || op.Is(Opcode::kAttentionGradient);
}

// The operands by their meaning. Those that an operation lacks keep their default value.
template <typename T>
struct AttentionOperands {
  T query = {};
  T key = {};
  T value = {};
  T bias = {};
  T mask = {};
  T offsets = {};
  T output = {};
  T statistics = {};
  T output_gradient = {};
};

// `operands` has an entry for each of the operation's.
template <typename T>
AttentionOperands<T> NameOperands(const Instruction& op, absl::Span<const T> operands) {
  const auto& attrs = op.attrs<AttentionAttrs>();
  const bool is_gradient = op.Is(Opcode::kAttentionGradient);
  size_t next = 0;
  const auto take = [&](bool is_there) { return is_there ? operands[next++] : T{}; };
  return {take(true),           take(true),           take(true),
          take(attrs.has_bias), take(attrs.has_mask), take(attrs.has_offsets),
          take(is_gradient),    take(is_gradient),    take(is_gradient)};
}

inline AttentionOperands<Instruction*> OperandsOf(const Instruction& op) {
  return NameOperands<Instruction*>(op, op.operands());
}

// The type of scores and statistics.
inline ElementType ScoreType(ElementType type) {
  return type == ElementType::kF64 ? type : ElementType::kF32;
}

// The dimensions of Q, K, V or the output.
Dims HeadDims(bool heads_first, int64_t batch, int64_t positions, int64_t heads, int64_t features);

// Of a bias or a mask.
ScoreStrides StridesOfScores(DimSpan dims);

// Needs only that the arrays have rank 4.
AttentionDescriptor DescribeAttention(const Instruction& op);

// How many of one head's scores are inside the band. All of them if that depends on offsets.
double VisibleScores(const AttentionDescriptor& attention);

}  // namespace ferry
