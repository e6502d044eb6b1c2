#include "ferry/passes/analysis/dequantization.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr size_t kMostValues = 128;
// What is this many times smaller than the result may as well be in memory.
constexpr int64_t kNegligible = 1024;
// Weights grow at most from one bit to 32. Integers that grow more are labels or positions.
constexpr int64_t kMostGrowth = 32;

bool TakesPart(const Instruction& x) {
  return (x.Is(Opcode::kReshape) || x.Is(Opcode::kSlice) || x.Is(Opcode::kDynamicSlice) ||
          x.Is(Opcode::kGather)) &&
         x.shape().element_count() <= x.operand(0)->shape().element_count();
}

bool Quantizes(const Instruction& x) {
  return x.Is(Opcode::kConvert) && IsQuantizedType(x.shape().type()) &&
         !IsQuantizedType(x.operand(0)->shape().type());
}

// A part of an array that is in memory anyway is better read as it lies.
bool IsCheap(const Instruction& x) {
  if (!x.shape().is_array() || !IsOnDevice(x) || HasEmptyArray(x)) return false;
  if (TakesPart(x)) return IsCheap(*x.operand(0));
  if (x.Has(kElementwise)) return (!x.Has(kExpensive) || x.Is(Opcode::kDivide)) && !Quantizes(x);
  return x.Is(Opcode::kIota) ||
         (x.Has(kMovesData) && !x.Is(Opcode::kCopy) && !x.Is(Opcode::kDynamicUpdateSlice));
}

class Finder {
 public:
  explicit Finder(Instruction* value) : bytes_(value->shape().byte_size()) { Visit(value, 1); }

  std::optional<Dequantization> Result() && {
    if (found_.members.empty() || !IsMuchNarrower(source_bytes_, bytes_) ||
        quantized_bytes_ * kMostGrowth < bytes_) {
      return std::nullopt;
    }
    return std::move(found_);
  }

 private:
  // The result is made from that share of `x`.
  void Visit(Instruction* x, double share) {
    if (!seen_.insert(x).second) return;
    const double bytes = share * x->shape().byte_size();
    if (seen_.size() > kMostValues || bytes * kNegligible < bytes_ || !IsCheap(*x)) {
      found_.sources.push_back(x);
      source_bytes_ += bytes;
      if (IsQuantizedType(x->shape().type())) quantized_bytes_ += bytes;
      return;
    }
    for (Instruction* operand : x->operands()) {
      const bool is_whole = !TakesPart(*x) || operand != x->operand(0);
      Visit(operand, is_whole
                         ? share
                         : share * x->shape().element_count() / operand->shape().element_count());
    }
    found_.members.push_back(x);
  }

  double bytes_;
  double source_bytes_ = 0;
  double quantized_bytes_ = 0;
  absl::flat_hash_set<const Instruction*> seen_;
  Dequantization found_;
};

}  // namespace

int64_t LeastDequantizedBytes(const CompileOptions& options) {
  return std::min(kMiB, options.chunk_bytes);
}

std::optional<Dequantization> Dequantization::Of(Instruction* value,
                                                 const CompileOptions& options) {
  if (value->shape().byte_size() < LeastDequantizedBytes(options)) return std::nullopt;
  return Finder(value).Result();
}

}  // namespace ferry
