#include "ferry/ir/text/shape_inference.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "ferry/ir/computation.h"
#include "ferry/ir/text/shape_text.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"

namespace ferry {
namespace {

using enum Opcode;

constexpr std::array kNeedShapes = {
    kParameter,        kConstant,  kIota,      kConvert,       kBitcast,
    kBitcastConvert,   kReshape,   kBroadcast, kCustomCall,    kRng,
    kRngBitGenerator,  kRecv,      kInfeed,    kCopyDone,      kAsyncStart,
    kAsyncUpdate,      kAsyncDone, kAllGather, kReduceScatter, kAttention,
    kAttentionGradient};

// What the rules take from the result instead of prescribing it: a callee's shape, or a type.
Shape FirstGuess(const Instruction& op) {
  if (op.Is(kCall) || op.Is(kFusion) || op.Is(kConditional) || op.Is(kMap)) {
    return op.callees().empty() ? Shape() : op.callee()->root()->shape();
  }
  if (op.Is(kTuple)) return Shape::Tuple(OperandShapes(op, 0, op.operand_count()));
  if (op.operands().empty()) return {};
  const bool is_product = op.Is(kDot) || op.Is(kRaggedDot) || op.Is(kConvolution);
  if (!is_product || op.operand_count() < 2) return op.operand(0)->shape();
  return Shape::Scalar(std::ranges::max(
      {op.operand(0)->shape().type(), op.operand(1)->shape().type()}, {}, [](ElementType type) {
        const TypeInfo& info = InfoOf(type);
        return std::tuple(IsComplex(type), info.exponent_bits, info.mantissa_bits, BitWidth(type));
      }));
}

}  // namespace

bool CanInferShape(Opcode opcode) { return std::ranges::count(kNeedShapes, opcode) == 0; }

absl::Status InferShape(Instruction& op) {
  op.mutable_shape() = FirstGuess(op);
  absl::Status status = CheckInstruction(op);
  const auto expected = status.GetPayload(kExpectedResult);
  if (!expected) return status;
  const SourceFile text = {"", std::string(*expected)};
  Scanner in(text);
  op.mutable_shape() = ReadShape(in);
  return in.ok() ? absl::OkStatus() : status;
}

}  // namespace ferry
