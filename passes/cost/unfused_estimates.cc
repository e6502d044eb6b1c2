#include "ferry/passes/cost/unfused_estimates.h"

#include <algorithm>

#include "ferry/passes/analysis/kernels/kernel_analysis.h"
#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/cost/prediction.h"

namespace ferry {
namespace {

bool IsPlumbing(const Instruction& instruction) {
  return instruction.Is(Opcode::kParameter) || instruction.Is(Opcode::kTuple) ||
         instruction.Is(Opcode::kGetTupleElement) || instruction.Is(Opcode::kOptBarrier) ||
         instruction.Is(Opcode::kConstant) || instruction.IsCustomCall(kAllocateBuffer);
}

bool IsControlFlow(const Instruction& instruction) {
  return instruction.Is(Opcode::kWhile) || instruction.Is(Opcode::kConditional);
}

// A library reads through these, and writes through them.
bool IsView(const Instruction& instruction) {
  return instruction.Is(Opcode::kReshape) || instruction.Is(Opcode::kTranspose);
}

bool IsReadFromMemory(const Instruction& value) {
  return value.is_root() || std::ranges::any_of(value.users(), [](const Instruction* user) {
           return IsView(*user) ? IsReadFromMemory(*user)
                                : RunsAlone(*user) || user->Is(Opcode::kTuple);
         });
}

int64_t DeviceBytes(const Shape& shape) {
  int64_t bytes = 0;
  for (const Shape& leaf : shape.Leaves()) bytes += leaf.on_host() ? 0 : leaf.byte_size();
  return bytes;
}

// The operands that every iteration of a tile loop reads whole. Zero for other loops.
int64_t TileStateBytes(const Instruction& loop) {
  int64_t bytes = 0;
  for (int64_t slot = 0; IsTileLoop(loop) && slot < loop.shape().elements().size(); ++slot) {
    const Instructions users = UsersInBody(loop, slot);
    const bool is_whole = std::ranges::any_of(users, [](const Instruction* user) {
      return !user->Is(Opcode::kDynamicSlice) && !user->Is(Opcode::kDynamicUpdateSlice) &&
             !user->Is(Opcode::kTuple);
    });
    if (is_whole && IsInvariantSlot(loop, slot)) bytes += DeviceBytes(loop.shape().element(slot));
  }
  return bytes;
}

int64_t StepBytes(const Instruction& step) {
  if (IsControlFlow(step)) {
    int64_t nested = 0;
    for (const Computation* callee : step.callees()) {
      nested = std::max(nested, WorkingSetBytes(*callee));
    }
    return nested + TileStateBytes(step);
  }
  if (!RunsAlone(step)) return 0;
  int64_t bytes = step.Is(Opcode::kScatter) ? 0 : DeviceBytes(step.shape());
  for (const Instruction* operand : step.operands()) bytes += DeviceBytes(operand->shape());
  return bytes;
}

}  // namespace

bool RunsAlone(const Instruction& instruction) {
  if (instruction.Is(Opcode::kFusion)) {
    return instruction.attrs<FusionAttrs>().kind == FusionKind::kGemm;
  }
  return !IsPlumbing(instruction) && (IsHeavy(instruction) || !HasIndexedForm(instruction));
}

bool IsStored(const Instruction& value) {
  if (IsPlumbing(value) || IsView(value) || IsControlFlow(value)) return false;
  return RunsAlone(value) || value.Is(Opcode::kReduce) || IsReadFromMemory(value);
}

bool MayBeStored(const Instruction& value) {
  const bool is_shared = value.users().size() > 1 && !value.Is(Opcode::kConvert) &&
                         (value.Has(kElementwise) || value.Is(Opcode::kReduceWindow));
  return is_shared || IsStored(value);
}

int64_t WorkingSetBytes(const Computation& computation) {
  int64_t bytes = 0;
  for (const Instruction* step : computation.instructions()) {
    bytes = std::max(bytes, StepBytes(*step));
  }
  return bytes;
}

double UnfusedSeconds(const Computation& computation, const CompileOptions& options) {
  const Hardware& hardware = options.target.hardware;
  double seconds = 0;
  for (const Instruction* step : computation.instructions()) {
    if (step->Is(Opcode::kWhile)) {
      seconds += static_cast<double>(TripCount(*step).value_or(kAssumedTripCount)) *
                 UnfusedSeconds(*step->while_body(), options);
    } else if (step->Is(Opcode::kConditional)) {
      seconds += UnfusedSeconds(*step->callee(), options);
    } else if (RunsAlone(*step)) {
      seconds += EstimateSeconds(*step, options);
    } else if (IsStored(*step) && !step->Is(Opcode::kDynamicUpdateSlice) &&
               !IsIntegerScalar(step->shape())) {
      seconds += hardware.launch_seconds + 2.0 * step->shape().byte_size() / hardware.memory_rate;
    }
  }
  return seconds;
}

}  // namespace ferry
