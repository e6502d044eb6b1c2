// Arrays without elements.
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

bool IsEmpty(const Instruction* x) { return x->shape().element_count() == 0; }

Instruction* DropEmptyParts(Instruction& concatenate, Builder& b) {
  Instructions parts = concatenate.operands();
  if (std::erase_if(parts, IsEmpty) == 0) return nullptr;
  return b.Concatenate(parts, concatenate.dimensions()[0]);
}

bool IsPlaceholder(const Instruction& x) {
  return x.Is(Opcode::kParameter) || x.Is(Opcode::kConstant) || x.Is(Opcode::kCustomCall) ||
         x.Is(Opcode::kOptBarrier) || x.Is(Opcode::kAsyncDone) || x.HasSideEffect();
}

}  // namespace

Instruction* SimplifyEmpty(Instruction& x, Builder& b) {
  if (IsEmpty(&x)) return IsPlaceholder(x) ? nullptr : b.Constant(Literal(x.shape()));
  switch (x.opcode()) {
    case Opcode::kConcatenate:
      return DropEmptyParts(x, b);
    case Opcode::kDynamicUpdateSlice:
      return IsEmpty(x.operand(1)) ? x.operand(0) : nullptr;
    case Opcode::kPad:
    case Opcode::kReduce:
      return IsEmpty(x.operand(0)) ? b.Broadcast(x.operand(1), x.shape().dims()) : nullptr;
    case Opcode::kDot:
    case Opcode::kConvolution:
      return IsEmpty(x.operand(0)) || IsEmpty(x.operand(1)) ? b.Splat(x.shape(), 0) : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace ferry
