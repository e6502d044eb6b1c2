#include "ferry/passes/simplify/fold_constants.h"

#include <utility>
#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/ir/interpreter.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// Beyond this a kernel is quicker than the interpreter, even if it runs at every step.
constexpr int64_t kMaxElements = 1 << 14;

// Only operations whose work is linear in their operands. A copy exists to be a buffer of its own.
bool IsFoldableKind(const Instruction& instruction) {
  return (instruction.Has(kElementwise) || instruction.Has(kMovesData) ||
          instruction.Is(Opcode::kReduce)) &&
         !instruction.Is(Opcode::kBroadcast) && !instruction.Is(Opcode::kCopy);
}

bool ShouldFold(const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  if (!IsFoldableKind(instruction) || !shape.is_array()) return false;
  int64_t elements = 0;
  int64_t bytes = 0;
  for (const Instruction* operand : instruction.operands()) {
    if (!operand->Is(Opcode::kConstant)) return false;
    elements += operand->shape().element_count();
    bytes += operand->shape().byte_size();
  }
  const bool grows = shape.element_count() > 1 && shape.byte_size() > bytes;
  return !grows && elements <= kMaxElements && IsOnDevice(instruction) &&
         !instruction.HasSideEffect();
}

}  // namespace

absl::StatusOr<bool> FoldConstants(Module& module) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (!ShouldFold(*instruction)) continue;
      std::vector<Literal> operands;
      for (const Instruction* operand : instruction->operands()) {
        operands.push_back(operand->literal());
      }
      FERRY_ASSIGN_OR_RETURN(std::vector<Literal> result, Interpret(*instruction, operands));
      computation->Replace(instruction, Builder(instruction).Constant(std::move(result[0])));
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
