#include "ferry/passes/analysis/kernels/work.h"

#include "ferry/passes/analysis/geometry.h"

namespace ferry {
namespace {

constexpr double kExpensiveWork = 10;

}  // namespace

double ReadsPerElement(const Instruction& user, int64_t operand) {
  const auto count = [](const Instruction& x) { return static_cast<double>(ElementCount(x)); };
  const bool is_init = operand >= user.operand_count() / 2;
  double reads = 1;
  switch (user.opcode()) {
    case Opcode::kConcatenate:
    case Opcode::kBitcastConvert:
      return count(*user.operand(operand)) / count(user);
    case Opcode::kReduce:
      return is_init ? 1 : count(*user.operand(0)) / count(user);
    case Opcode::kReduceWindow:
      for (const WindowDimension& dim : user.attrs<WindowAttrs>().window) reads *= dim.size;
      return is_init ? 1 : reads;
    case Opcode::kDot:
      for (const int64_t dim : user.attrs<DotAttrs>().lhs_contracting) {
        reads *= user.operand(0)->shape().dim(dim);
      }
      return reads;
    case Opcode::kConvolution:
      return count(*user.operand(1)) /
             user.shape().dim(user.attrs<ConvolutionAttrs>().output_feature);
    default:
      return 1;
  }
}

double WorkPerElement(const Instruction& instruction) {
  if (instruction.Is(Opcode::kIota)) return 1;
  if (instruction.Has(kElementwise)) return instruction.Has(kExpensive) ? kExpensiveWork : 1;
  if (instruction.operand_count() == 0 || instruction.Has(kMovesData)) return 0;
  return ReadsPerElement(instruction, 0);
}

}  // namespace ferry
