#include "ferry/passes/expand/expand_rng.h"

#include <algorithm>
#include <array>

#include "ferry/passes/expand/expansion.h"
#include "ferry/passes/rewriting/formula.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

using enum ElementType;
using Terms = std::vector<Term>;

Term Low(Term x) { return x.To(kU32); }
Term High(Term x) { return (x >> 32).To(kU32); }
Term Pack(Term low, Term high) { return low.To(kU64) | high.To(kU64) << 32; }

// Threefry-2x32 with 20 rounds.
Terms ThreeFry(Term key, Term counter) {
  constexpr std::array<std::array<double, 4>, 2> kRotations = {{{13, 15, 26, 6}, {17, 29, 16, 24}}};
  const std::array keys = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1BD11BDA};
  Term a = Low(counter) + keys[0];
  Term b = High(counter) + keys[1];
  for (int group = 1; group <= 5; ++group) {
    for (const double bits : kRotations[(group - 1) % 2]) {
      a = a + b;
      b = (b << bits | b >> (32 - bits)) ^ a;
    }
    a = a + keys[group % 3];
    b = b + keys[(group + 1) % 3] + group;
  }
  return {a, b};
}

// Philox-4x32 with 10 rounds.
Terms Philox(Term key, Term counter_low, Term counter_high) {
  Terms x = {Low(counter_low), High(counter_low), Low(counter_high), High(counter_high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const Term first = x[0].To(kU64) * 0xD2511F53;
    const Term second = x[2].To(kU64) * 0xCD9E8D57;
    x = {High(second) ^ x[1] ^ (Low(key) + round * 0x9E3779B9), Low(second),
         High(first) ^ x[3] ^ (High(key) + round * 0xBB67AE85), Low(first)};
  }
  return x;
}

// The state is a key and a counter, whose high half, if it has none, Philox takes from the key.
class Generator {
 public:
  Generator(Builder& builder, const Instruction& op)
      : builder_(builder), shape_(op.shape().element(1)), wide_(ByteWidth(shape_.type()) == 8) {
    for (int64_t i = 0; i < op.operand(0)->shape().dim(0); ++i) {
      state_.emplace_back(builder, builder.SliceInDim(op.operand(0), 0, i, i + 1));
    }
  }

  Instruction* ThreeFryBits() {
    Dims dims = shape_.dims();
    if (wide_ || dims.empty()) {
      const Terms halves = NextThreeFry(dims);
      return wide_ ? Pack(halves[0], halves[1]).value() : halves[0].value();
    }
    // One counter serves two neighbours along the first even dimension, or else the largest.
    auto* paired = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
    if (paired == dims.end()) paired = std::ranges::max_element(dims);
    const int64_t dimension = paired - dims.begin();
    *paired = CeilDiv(*paired, 2);
    return Interleave(NextThreeFry(dims), dimension, shape_.dim(dimension));
  }

  Instruction* PhiloxBits() {
    const Dims dims = {CeilDiv(shape_.element_count(), wide_ ? 2 : 4)};
    const Term high = state_[state_.size() > 2 ? 2 : 0];
    const Term start = state_[1];
    const Term low = NextCounters(dims);
    Terms words = Philox(Spread(state_[0], dims), low,
                         Spread(high, dims) + (low < Spread(start, dims)).To(kU64));
    if (state_.size() > 2) state_[2] = high + (state_[1] < start).To(kU64);
    if (wide_) words = {Pack(words[0], words[1]), Pack(words[2], words[3])};
    return builder_.Reshape(Interleave(words, 0, shape_.element_count()), shape_.dims());
  }

  Instruction* State() {
    Instructions words;
    for (const Term word : state_) words.push_back(word.value());
    return builder_.Concatenate(words, 0);
  }

 private:
  Term Spread(Term word, DimSpan dims) {
    return {builder_, BroadcastScalar(builder_, builder_.Reshape(word.value(), {}), dims)};
  }

  // Advances the state past them.
  Term NextCounters(DimSpan dims) {
    const int64_t count = Product(dims);
    const Term offsets(builder_, builder_.Reshape(builder_.Iota(Shape(kU64, {count}), 0), dims));
    const Term counters = Spread(state_[1], dims) + offsets;
    state_[1] = state_[1] + static_cast<double>(count);
    return counters;
  }

  Terms NextThreeFry(DimSpan dims) {
    const Term counters = NextCounters(dims);
    return ThreeFry(Spread(state_[0], dims), counters);
  }

  // Takes from `parts` in turn along `dimension`, up to `length`.
  Instruction* Interleave(const Terms& parts, int64_t dimension, int64_t length) {
    Dims dims = parts[0].value()->shape().dims();
    Dims split = dims;
    split.insert(split.begin() + dimension + 1, 1);
    Instructions columns;
    for (const Term part : parts) columns.push_back(builder_.Reshape(part.value(), split));
    dims[dimension] *= std::ssize(parts);
    Instruction* all = builder_.Reshape(builder_.Concatenate(columns, dimension + 1), dims);
    return dims[dimension] == length ? all : builder_.SliceInDim(all, dimension, 0, length);
  }

  Builder& builder_;
  const Shape& shape_;
  bool wide_;
  Terms state_;  // Each of shape u64[1].
};

Instruction* Expand(Builder& builder, Instruction& op) {
  if (!op.Is(Opcode::kRngBitGenerator)) return nullptr;
  const Shape& shape = op.shape().element(1);
  if (shape.element_count() == 0) {
    return builder.Tuple({op.operand(0), builder.Zeros(shape)});
  }
  Generator generator(builder, op);
  const bool three_fry = op.attrs<RngBitGeneratorAttrs>().algorithm == RngAlgorithm::kThreeFry;
  Instruction* words = three_fry ? generator.ThreeFryBits() : generator.PhiloxBits();
  return builder.Tuple({generator.State(), builder.Convert(words, shape.type())});
}

}  // namespace

absl::StatusOr<bool> ExpandRng(Module& module) { return ExpandEach(module, Expand); }

}  // namespace ferry
