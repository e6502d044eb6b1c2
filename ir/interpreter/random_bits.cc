// The counter-based generators of Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3",
// with the words laid out as XLA lays them out. The state is a key followed by a counter.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "ferry/ir/interpreter/operations.h"

namespace ferry::interpreter {
namespace {

using Words = std::vector<uint64_t>;

uint32_t Low(uint64_t x) { return static_cast<uint32_t>(x); }
uint32_t High(uint64_t x) { return static_cast<uint32_t>(x >> 32); }
uint64_t Pack(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

uint64_t ThreeFry(uint64_t key, uint64_t counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array<uint32_t, 3> keys = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1BD11BDA};
  uint32_t a = Low(counter) + keys[0];
  uint32_t b = High(counter) + keys[1];
  for (uint32_t round = 1; round <= 20; ++round) {
    a += b;
    b = std::rotl(b, kRotations[(round - 1) % 8]) ^ a;
    if (round % 4 != 0) continue;
    a += keys[round / 4 % 3];
    b += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return Pack(a, b);
}

std::array<uint32_t, 4> Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high) {
  std::array x = {Low(counter_low), High(counter_low), Low(counter_high), High(counter_high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {High(second) ^ x[1] ^ (Low(key) + round * 0x9E3779B9), Low(second),
         High(first) ^ x[3] ^ (High(key) + round * 0xBB67AE85), Low(first)};
  }
  return x;
}

Words ThreeFryWords(Words& state, const Shape& shape) {
  Words words(shape.element_count());
  if (ByteWidth(shape.type()) == 8 || shape.rank() == 0 || words.empty()) {
    for (uint64_t& word : words) word = ThreeFry(state[0], state[1]++);
    return words;
  }
  // One counter serves two neighbours along the first even dimension, or else the largest.
  const Dims& dims = shape.dims();
  const auto* paired = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  if (paired == dims.end()) paired = std::ranges::max_element(dims);
  const int64_t stride = RowMajorStrides(dims)[paired - dims.begin()];
  for (int64_t i = 0; i < words.size(); ++i) {
    const int64_t along = i / stride % *paired;
    words[i] = along % 2 == 0 ? ThreeFry(state[0], state[1]++) : High(words[i - stride]);
  }
  return words;
}

Words PhiloxWords(Words& state, const Shape& shape) {
  // A state of two words has no room for the counter's high half, and uses the key for it.
  uint64_t high = state.size() > 2 ? state[2] : state[0];
  Words words;
  while (words.size() < shape.element_count()) {
    const std::array<uint32_t, 4> x = Philox(state[0], state[1], high);
    if (++state[1] == 0) ++high;
    if (ByteWidth(shape.type()) == 8) {
      words.insert(words.end(), {Pack(x[0], x[1]), Pack(x[2], x[3])});
    } else {
      words.insert(words.end(), x.begin(), x.end());
    }
  }
  words.resize(shape.element_count());
  if (state.size() > 2) state[2] = high;
  return words;
}

}  // namespace

Literals RngBitGenerator(const Instruction& op, LiteralSpan operands) {
  const Shape& shape = op.shape().element(1);
  Words state = Widen<uint64_t>(operands[0]);
  const bool three_fry = op.attrs<RngBitGeneratorAttrs>().algorithm == RngAlgorithm::kThreeFry;
  const Words words = three_fry ? ThreeFryWords(state, shape) : PhiloxWords(state, shape);
  return {Narrow(state, operands[0].shape()), Narrow(words, shape)};
}

Literal Rng(const Instruction& op, LiteralSpan operands, uint64_t& counter) {
  const Shape& shape = op.shape();
  const bool is_normal = op.attrs<RngAttrs>().distribution == RngDistribution::kNormal;
  Literal result(shape);
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    const std::array<uint32_t, 4> x = Philox(/*key=*/0, counter++, 0);
    const uint64_t first = Pack(x[0], x[1]);
    if (!IsFloat(shape.type())) {
      const uint64_t low = operands[0].GetInteger(0);
      const uint64_t range = operands[1].GetInteger(0) - low;
      // All of pred is written as the range from false to true.
      result.SetBits(i, shape.type() == ElementType::kPred ? low | (first & range)
                                                           : low + (range ? first % range : 0));
      continue;
    }
    const int bits = shape.type() == ElementType::kF64 ? 53 : 24;
    const auto fraction = [](uint64_t word, int count) {
      return std::ldexp(static_cast<double>(word >> (64 - count)), -count);
    };
    const double a = operands[0].GetDouble(0);
    const double b = operands[1].GetDouble(0);
    if (is_normal) {
      const double radius = std::sqrt(-2 * std::log(1 - fraction(first, bits)));
      const double angle = 2 * std::numbers::pi * fraction(Pack(x[2], x[3]), bits);
      result.SetDouble(i, a + b * radius * std::cos(angle));
    } else {
      result.SetDouble(i, a + (b - a) * fraction(first, InfoOf(shape.type()).mantissa_bits + 1));
      if (result.GetDouble(i) >= b) result.SetDouble(i, a);
    }
  }
  return result;
}

}  // namespace ferry::interpreter
