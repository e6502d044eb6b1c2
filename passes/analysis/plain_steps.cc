#include "ferry/passes/analysis/plain_steps.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/engines.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

absl::Status Unprepared(const Instruction& step, std::string_view fault) {
  return ErrorAt(step, Cat("'", step.name(), "' ", fault, "; run the earlier passes first"),
                 absl::StatusCode::kFailedPrecondition);
}

bool WrapsOneJob(const Instruction& start) {
  return EngineOf(start) &&
         std::ranges::equal(WrappedOperation(start).operands(), start.callee()->parameters());
}

// Whether operands and result elements are numbered as their leaves are.
bool IsFlat(const Instruction& operation) {
  const auto is_tuple = [](const Instruction* operand) { return operand->shape().is_tuple(); };
  return std::ranges::none_of(operation.operands(), is_tuple) &&
         std::ranges::none_of(operation.shape().elements(), &Shape::is_tuple);
}

absl::Status ExpectPlain(const Instruction& step) {
  if (step.Is(Opcode::kCall) || step.Is(Opcode::kAsyncUpdate) ||
      (step.Is(Opcode::kAsyncStart) && !WrapsOneJob(step))) {
    return Unprepared(step, "is not inlined");
  }
  const Instruction& operation = WrappedOperation(step);
  if ((operation.Is(Opcode::kFusion) || operation.IsCustomCall(kHostExecute)) &&
      !IsFlat(operation)) {
    return Unprepared(step, "has a tuple where an array is expected");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ExpectPlainSteps(const Module& module) {
  absl::flat_hash_set<const Computation*> called;
  for (const Computation* computation : module.ControlFlowComputations()) {
    for (const Instruction* step : computation->instructions()) {
      FERRY_RETURN_IF_ERROR(ExpectPlain(*step));
      if (!step->Is(Opcode::kWhile) && !step->Is(Opcode::kConditional)) continue;
      for (const Computation* callee : step->callees()) {
        if (!called.insert(callee).second) {
          return Unprepared(*step, Cat("is a second caller of '", callee->name(), "'"));
        }
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace ferry
