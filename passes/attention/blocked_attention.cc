#include "ferry/passes/attention/blocked_attention.h"

#include <cmath>
#include <limits>

#include "ferry/ir/attention.h"
#include "ferry/passes/attention/score_blocks.h"
#include "ferry/passes/rewriting/formula.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kNone = ScoreBlock::kNone;

// Arrays of rows are [batch, head, query, ...] here. Keys and values keep their layout.
class Expansion {
 public:
  Expansion(const Instruction& op, const Target& target)
      : attrs_(op.attrs<AttentionAttrs>()),
        a_(DescribeAttention(op)),
        in_(OperandsOf(op)),
        grid_(a_, target),
        wide_(ScoreType(a_.type)),
        hidden_(DecodeFloat(wide_, EncodeFloat(wide_, a_.hidden_score))),
        rows_{a_.batch, a_.heads, a_.queries},
        key_position_(attrs_.key_heads_first ? 2 : 1),
        b_(&op),
        query_(SwapHeads(in_.query, attrs_.query_heads_first)) {}

  Instruction* Attend() {
    const Instructions sums = ScoreBlock::ForEach(
        b_, grid_, StartOfRows(), [&](ScoreBlock& block, const Instructions& old) {
          Builder& b = block.builder();
          const Term scores =
              ScoresOf(block, block.Take(query_, 2, kNone), TakeKeys(block, in_.key)).value;
          const Term before(b, block.Take(old[0], 2, kNone));
          const Term largest =
              before.Apply(Opcode::kMaximum, Fold(b, Opcode::kMaximum, scores, -kInfinity));
          const Term shift = Select(largest == -kInfinity, largest.Like(0), largest);
          const Term weights = (scores - AlongRows(b, shift, scores)).Apply(Opcode::kExponential);
          const Term decay = (before - shift).Apply(Opcode::kExponential);
          const Term total =
              Term(b, block.Take(old[1], 2, kNone)) * decay + Fold(b, Opcode::kAdd, weights, 0);
          const Term part = OverKeys(b, weights, TakeKeys(block, in_.value));
          const Term output =
              Term(b, block.Take(old[2], 2, kNone)) * AlongRows(b, decay, part) + part;
          return Instructions{block.Put(old[0], largest.value(), 2, kNone),
                              block.Put(old[1], total.value(), 2, kNone),
                              block.Put(old[2], output.value(), 2, kNone)};
        });
    const Term largest(b_, sums[0]);
    const Term total(b_, sums[1]);
    const Term output = Term(b_, sums[2]) / AlongRows(b_, total, Term(b_, sums[2]));
    const Term high = largest + total.Apply(Opcode::kLog);
    const Term low = largest - high + total.Apply(Opcode::kLog);
    const Dims one = Joined({1}, rows_);
    return b_.Tuple(
        {SwapHeads(output.To(a_.type).value(), attrs_.query_heads_first),
         b_.Concatenate({b_.Reshape(high.value(), one), b_.Reshape(low.value(), one)}, 0)});
  }

  Instruction* Differentiate() {
    Instruction* of_output = SwapHeads(in_.output_gradient, attrs_.query_heads_first);
    const Term output(b_, SwapHeads(in_.output, attrs_.query_heads_first));
    Instruction* mean =
        Fold(b_, Opcode::kAdd, Term(b_, of_output).To(wide_) * output.To(wide_), 0).value();
    Instruction* high = b_.Reshape(b_.SliceInDim(in_.statistics, 0, 0, 1), rows_);
    Instruction* low = b_.Reshape(b_.SliceInDim(in_.statistics, 0, 1, 2), rows_);
    Instructions sums = {Zeros(query_->shape().dims()),
                         Zeros({a_.batch, a_.key_heads, a_.keys, a_.head_size}),
                         StartOfValueGradient(of_output, high, low)};
    if (a_.has_bias_gradient) sums.push_back(Zeros(in_.bias->shape().dims()));

    sums = ScoreBlock::ForEach(b_, grid_, sums, [&](ScoreBlock& block, Instructions sum) {
      Builder& b = block.builder();
      Instruction* query = block.Take(query_, 2, kNone);
      Instruction* key = TakeKeys(block, in_.key);
      Instruction* incoming = block.Take(of_output, 2, kNone);
      const Scores scores = ScoresOf(block, query, key);
      const auto of_row = [&](Instruction* it) {
        return AlongRows(b, Term(b, block.Take(it, 2, kNone)), scores.value);
      };
      const Term weights = (scores.value - of_row(high) - of_row(low)).Apply(Opcode::kExponential);
      Term of_scores =
          weights * (OverFeatures(b, incoming, TakeKeys(block, in_.value)) - of_row(mean));
      if (scores.is_shown) of_scores = Select(*scores.is_shown, of_scores, of_scores.Like(0));
      const auto add = [&](size_t i, Term part, int64_t query_dimension, int64_t key_dimension) {
        const Term before(b, block.Take(sum[i], query_dimension, key_dimension));
        sum[i] = block.Put(sum[i], (before + part).value(), query_dimension, key_dimension);
      };
      add(0, OverKeys(b, of_scores, key), 2, kNone);
      add(1, OverRows(b, of_scores, query), kNone, 2);
      add(2, OverRows(b, weights, incoming), kNone, 2);
      if (a_.has_bias_gradient) add(3, SumLikeBias(b, of_scores), 2, 3);
      return sum;
    });
    const auto finish = [&](size_t i, double factor, bool heads_first) {
      return SwapHeads((Term(b_, sums[i]) * factor).To(a_.type).value(), heads_first);
    };
    Instructions results = {finish(0, a_.scale, attrs_.query_heads_first),
                            finish(1, a_.scale, attrs_.key_heads_first),
                            finish(2, 1, attrs_.key_heads_first)};
    if (a_.has_bias_gradient) results.push_back(b_.Convert(sums[3], a_.bias_type));
    return b_.Tuple(results);
  }

 private:
  struct Scores {
    Term value;
    std::optional<Term> is_shown;
  };

  Instruction* SwapHeads(Instruction* x, bool heads_first) {
    return heads_first ? x : b_.Transpose(x, {0, 2, 1, 3});
  }
  Instruction* Zeros(DimSpan dims) { return b_.Splat(Shape(wide_, dims), 0); }
  Instruction* TakeKeys(ScoreBlock& block, Instruction* array) const {
    return block.Take(array, kNone, key_position_);
  }

  static Term AlongRows(Builder& b, Term of_rows, Term like) {
    return {b, b.Broadcast(of_rows.value(), like.value()->shape().dims(), {0, 1, 2})};
  }
  Term Fold(Builder& b, Opcode combiner, Term x, double start) const {
    return {b, b.Reduce(combiner, x.value(), b.Splat(Shape::Scalar(wide_), start), {3})};
  }

  // The heads of a group become more rows.
  Instruction* Grouped(Builder& b, Instruction* x) const {
    const Shape& shape = x->shape();
    return b.Reshape(b.Convert(x, a_.type),
                     {a_.batch, a_.key_heads, a_.group_size() * shape.dim(2), shape.dim(3)});
  }
  Instruction* Dot(Builder& b, Instruction* x, Instruction* y, DotAttrs attrs, DimSpan dims) const {
    attrs.lhs_precision = attrs.rhs_precision = attrs_.precision;
    return b.Op(Opcode::kDot, Shape(wide_, dims), {x, y}, attrs);
  }
  Term WithKeys(Builder& b, Instruction* rows, Instruction* keys, int64_t summed,
                int64_t kept) const {
    const int64_t height = rows->shape().dim(2);
    const int64_t width = keys->shape().dim(kept);
    Instruction* product =
        Dot(b, Grouped(b, rows), keys, {{0, 1}, {3}, {0, 3 - key_position_}, {summed}},
            {a_.batch, a_.key_heads, a_.group_size() * height, width});
    return {b, b.Reshape(product, {a_.batch, a_.heads, height, width})};
  }
  Term OverFeatures(Builder& b, Instruction* rows, Instruction* keys) const {
    return WithKeys(b, rows, keys, 3, key_position_);
  }
  Term OverKeys(Builder& b, Term scores, Instruction* keys) const {
    return WithKeys(b, scores.value(), keys, key_position_, 3);
  }
  Term OverRows(Builder& b, Term scores, Instruction* rows) const {
    return {b, Dot(b, Grouped(b, scores.value()), Grouped(b, rows), {{0, 1}, {2}, {0, 1}, {2}},
                   {a_.batch, a_.key_heads, scores.value()->shape().dim(3), rows->shape().dim(3)})};
  }

  static Term Repeated(ScoreBlock& block, Instruction* array, DimSpan dims) {
    Builder& b = block.builder();
    const Dims varying = NonUnitDims(array->shape().dims());
    return {b,
            b.Broadcast(b.Reshape(block.Take(array, 2, 3), Permute(dims, varying)), dims, varying)};
  }
  Term SumLikeBias(Builder& b, Term x) const {
    const Dims repeated = OtherDims(4, NonUnitDims(in_.bias->shape().dims()));
    if (repeated.empty()) return x;
    Dims dims = x.value()->shape().dims();
    for (const int64_t dimension : repeated) dims[dimension] = 1;
    return {b, b.Reshape(b.Reduce(Opcode::kAdd, x.value(), b.Zeros(Shape::Scalar(wide_)), repeated),
                         dims)};
  }

  Term BoundOf(ScoreBlock& block, int64_t bound, DimSpan dims) const {
    Builder& b = block.builder();
    if (!a_.has_offsets) return {b, b.Splat(Shape(ElementType::kS32, dims), bound)};
    const Term moved = Term(b, block.Import(in_.offsets)).To(ElementType::kS64) + bound;
    const Term near = moved.Apply(Opcode::kMinimum, moved.Like(kFarthestBand))
                          .Apply(Opcode::kMaximum, moved.Like(-kFarthestBand));
    return {b, b.Broadcast(near.To(ElementType::kS32).value(), dims, {0})};
  }

  Scores ScoresOf(ScoreBlock& block, Instruction* query, Instruction* key) const {
    Builder& b = block.builder();
    Scores scores = {OverFeatures(b, query, key) * a_.scale};
    const Dims dims = scores.value.value()->shape().dims();
    if (a_.bias) scores.value = scores.value + Repeated(block, in_.bias, dims).To(wide_);
    const auto require = [&](Term it) {
      scores.is_shown = scores.is_shown ? *scores.is_shown & it : it;
    };
    const Term distance(b, block.KeyMinusQuery(dims));
    if (a_.band.lowest) require(distance >= BoundOf(block, *a_.band.lowest, dims));
    if (a_.band.highest) require(BoundOf(block, *a_.band.highest, dims) >= distance);
    if (a_.mask) require(Repeated(block, in_.mask, dims));
    if (scores.is_shown)
      scores.value = Select(*scores.is_shown, scores.value, scores.value.Like(hidden_));
    if (Instruction* is_new = block.IsNew(dims)) {
      scores.value = Select(Term(b, is_new), scores.value, scores.value.Like(-kInfinity));
    }
    return scores;
  }

  // Skipped keys all have the hidden score, so what they would add has a closed form. It matters
  // only where a row may have no higher score.
  bool WeighsSkippedKeys() const {
    return grid_.skips_blocks() && (a_.MayHideWholeRows() || (a_.bias && std::isfinite(hidden_)));
  }

  // [row of blocks, key]: one where it is skipped, and else zero.
  Term SkippedKeys() {
    Dims begins;
    Dims ends;
    for (const auto& [begin, end] : grid_.visited) {
      begins.push_back(begin);
      ends.push_back(end);
    }
    const Dims dims = {std::ssize(begins), a_.keys};
    const Term key(b_, b_.Iota(Shape(ElementType::kS32, dims), 1));
    const auto of_row = [&](const Dims& table) {
      return Term(b_, b_.Broadcast(IntegerTable(b_, table), dims, {0}));
    };
    return ((key < of_row(begins)) | (key >= of_row(ends))).To(wide_);
  }

  Dims RowsInBlocks(int64_t features) const {
    return {a_.batch,     a_.key_heads, a_.group_size(), std::ssize(grid_.visited),
            grid_.height, features};
  }

  // Each row's maximum, its sum of weights, and its sum of weighted values.
  Instructions StartOfRows() {
    const Dims outputs = Joined(rows_, {a_.value_size});
    if (!WeighsSkippedKeys() || std::isinf(hidden_)) {
      return {b_.Splat(Shape(wide_, rows_), -kInfinity), Zeros(rows_), Zeros(outputs)};
    }
    const auto for_each_row = [&](Instruction* x, DimSpan dimensions, int64_t features) {
      Instruction* padded =
          b_.Reshape(b_.Broadcast(x, RowsInBlocks(features), dimensions),
                     {a_.batch, a_.heads, std::ssize(grid_.visited) * grid_.height, features});
      return b_.SliceInDim(padded, 2, 0, a_.queries);
    };
    const Term skipped = SkippedKeys();
    Instruction* counts =
        b_.Reduce(Opcode::kAdd, skipped.value(), b_.Zeros(Shape::Scalar(wide_)), {1});
    const Term total(b_, b_.Reshape(for_each_row(counts, {3}, 1), rows_));
    Instruction* values =
        Dot(b_, skipped.To(a_.type).value(), in_.value, {{}, {1}, {}, {key_position_}},
            {std::ssize(grid_.visited), a_.batch, a_.key_heads, a_.value_size});
    return {Select(total > 0, total.Like(hidden_), total.Like(-kInfinity)).value(), total.value(),
            for_each_row(b_.Transpose(values, {1, 2, 0, 3}), {0, 1, 3, 5}, a_.value_size)};
  }

  Instruction* StartOfValueGradient(Instruction* of_output, Instruction* high, Instruction* low) {
    if (!WeighsSkippedKeys()) return Zeros({a_.batch, a_.key_heads, a_.keys, a_.value_size});
    // Positive only in a row that hides nothing.
    const Term exponent = hidden_ - Term(b_, high) - Term(b_, low);
    const Term weight =
        exponent.Apply(Opcode::kMinimum, exponent.Like(0)).Apply(Opcode::kExponential);
    const Term incoming = Term(b_, of_output).To(wide_);
    const int64_t blocks = std::ssize(grid_.visited);
    Instruction* zero = b_.Zeros(Shape::Scalar(wide_));
    Instruction* padded = b_.Op(
        Opcode::kPad, Shape(wide_, {a_.batch, a_.heads, blocks * grid_.height, a_.value_size}),
        {(incoming * AlongRows(b_, weight, incoming)).value(), zero},
        PadAttrs{Dims(4), {0, 0, blocks * grid_.height - a_.queries, 0}, Dims(4)});
    Instruction* sums =
        b_.Reduce(Opcode::kAdd, b_.Reshape(padded, RowsInBlocks(a_.value_size)), zero, {2, 4});
    return b_.Transpose(Dot(b_, sums, SkippedKeys().value(), {{}, {2}, {}, {0}},
                            {a_.batch, a_.key_heads, a_.value_size, a_.keys}),
                        {0, 1, 3, 2});
  }

  const AttentionAttrs attrs_;
  const AttentionDescriptor a_;
  const AttentionOperands<Instruction*> in_;
  const BlockGrid grid_;
  const ElementType wide_;
  const double hidden_;
  const Dims rows_;
  const int64_t key_position_;  // The dimension of keys and values that counts positions.
  Builder b_;
  Instruction* const query_;
};

}  // namespace

Instruction* ExpandIntoBlocks(const Instruction& op, const Target& target) {
  Expansion expansion(op, target);
  return op.Is(Opcode::kAttention) ? expansion.Attend() : expansion.Differentiate();
}

}  // namespace ferry
