#include "ferry/passes/analysis/slices.h"

#include "ferry/ir/integer_ops.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/loop_analysis.h"

namespace ferry {
namespace {

bool SkipsElements(const Instruction& slice) {
  const Dims& strides = slice.attrs<SliceAttrs>().strides;
  for (int64_t dim = 0; dim < strides.size(); ++dim) {
    if (strides[dim] != 1 && slice.shape().dim(dim) > 1) return true;
  }
  return false;
}

}  // namespace

bool IsContiguousBox(DimSpan dims, DimSpan sizes) {
  bool inside_run = false;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    if (inside_run && sizes[dim] != dims[dim]) return false;
    inside_run |= sizes[dim] != 1;
  }
  return true;
}

const Dims& BoxSizes(const Instruction& access) {
  const Instruction& operation = WrappedOperation(access);
  return (operation.Is(Opcode::kDynamicUpdateSlice) ? *access.operand(1) : operation)
      .shape()
      .dims();
}

InstructionSpan StartOperands(const Instruction& access) {
  const bool is_update = WrappedOperation(access).Is(Opcode::kDynamicUpdateSlice);
  return InstructionSpan(access.operands()).subspan(is_update ? 2 : 1);
}

std::optional<Dims> StaticStarts(const Instruction& access) {
  const Instruction& operation = WrappedOperation(access);
  if (operation.Is(Opcode::kSlice)) return operation.attrs<SliceAttrs>().starts;
  Dims starts;
  for (const Instruction* index : StartOperands(access)) {
    const auto dim = std::ssize(starts);
    const int64_t highest = access.operand(0)->shape().dim(dim) - BoxSizes(access)[dim];
    const std::optional<int64_t> start = highest == 0 ? 0 : ConstantInteger(*index);
    if (!start) return std::nullopt;
    starts.push_back(ClampStart(index->shape().type(), *start, highest));
  }
  return starts;
}

std::optional<ElementRange> ContiguousRange(const Instruction& access) {
  const Instruction& operation = WrappedOperation(access);
  const bool is_box = operation.Is(Opcode::kDynamicSlice) ||
                      operation.Is(Opcode::kDynamicUpdateSlice) ||
                      (operation.Is(Opcode::kSlice) && !SkipsElements(operation));
  if (!is_box) return std::nullopt;
  const Dims& dims = access.operand(0)->shape().dims();
  if (!IsContiguousBox(dims, BoxSizes(access))) return std::nullopt;
  const std::optional<Dims> starts = StaticStarts(access);
  if (!starts) return std::nullopt;
  const int64_t size = Product(BoxSizes(access));
  int64_t begin = 0;
  for (size_t dim = 0; size > 0 && dim < dims.size(); ++dim) {
    begin = begin * dims[dim] + (*starts)[dim];
  }
  return ElementRange{begin, begin + size};
}

Instruction* SkipReshapes(Instruction* value) {
  while (value->Is(Opcode::kReshape)) value = value->operand(0);
  return value;
}

}  // namespace ferry
