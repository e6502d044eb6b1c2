#include "ferry/passes/analysis/queries.h"

#include <algorithm>

namespace ferry {

bool IsOnDevice(const Instruction& instruction) {
  return !instruction.is_host_compute() && !HasHostLeaf(instruction.shape()) &&
         std::ranges::none_of(instruction.operands(), HasHostLeaf, &Instruction::shape);
}

bool IsUpdate(const Instruction& instruction) {
  return (instruction.Is(Opcode::kDynamicUpdateSlice) || instruction.Is(Opcode::kScatter)) &&
         instruction.shape().is_array() && IsOnDevice(instruction) && !HasEmptyArray(instruction);
}

bool HasEmptyArray(const Instruction& instruction) {
  const auto is_empty = [](const Instruction* x) { return x->shape().element_count() == 0; };
  return is_empty(&instruction) || std::ranges::any_of(instruction.operands(), is_empty);
}

std::optional<Literal> SplatValue(const Instruction& instruction) {
  const Instruction& source =
      instruction.Is(Opcode::kBroadcast) ? *instruction.operand(0) : instruction;
  if (!source.Is(Opcode::kConstant) || !source.literal().IsSplat()) return std::nullopt;
  Literal scalar(Shape::Scalar(source.shape().type()));
  std::copy_n(source.literal().bytes().begin(), scalar.bytes().size(),
              scalar.mutable_bytes().begin());
  return scalar;
}

std::optional<double> RealSplat(const Instruction& instruction) {
  const std::optional<Literal> scalar = SplatValue(instruction);
  if (!scalar.has_value() || IsComplex(instruction.shape().type())) return std::nullopt;
  return scalar->GetDouble(0);
}

}  // namespace ferry
