#include "ferry/passes/schedule/pipeline_loops.h"

#include <limits>

#include "ferry/ir/builder.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr int32_t kLargestRing = 4;
// Another buffer has to save this share of the loop's time.
constexpr double kWorthwhileGain = 0.01;

// Of one buffer for each transfer.
int64_t TransferredBytes(const Dataflow& body) {
  int64_t bytes = 0;
  for (const FlowStep& step : body.steps()) {
    if (TransferDirection(*step.instruction)) bytes += TransferBytes(*step.instruction);
  }
  return bytes;
}

int32_t ChooseRingSize(const Instruction& loop, const Predictor& predictor, int64_t affordable) {
  int32_t size = 1;
  double seconds = predictor.PredictLoop(loop, size).seconds;
  while (size < std::min<int64_t>(kLargestRing, affordable)) {
    const double with_another = predictor.PredictLoop(loop, size + 1).seconds;
    if (with_another >= seconds * (1 - kWorthwhileGain)) break;
    seconds = with_another;
    ++size;
  }
  return size;
}

// Loop state cannot rotate, and a store straight from it would hold up the step that overwrites it.
void StoreFromCopies(const Dataflow& body, const Aliasing& aliasing) {
  for (const FlowStep& step : body.steps()) {
    if (TransferDirection(*step.instruction) != Direction::kDeviceToHost) continue;
    const int source = step.operation->Is(Opcode::kDynamicUpdateSlice) ? 1 : 0;
    if (!aliasing.buffers[aliasing.PlaceOf(step.operands[source]).buffer].result) continue;
    Instruction* store = step.instruction;
    store->SetOperand(source, Builder(store).Copy(store->operand(source), MemorySpace::kDevice));
  }
}

}  // namespace

absl::StatusOr<bool> PipelineLoops(Module& module, const CompileOptions& options) {
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  if (!options.overlap || module.ControlFlowComputations().size() == 1) return false;
  const MemoryUsage memory(module);
  const Predictor predictor(memory, options);
  int64_t spare = options.device_memory_limit.value_or(std::numeric_limits<int64_t>::max()) -
                  memory.peak_bytes();
  bool changed = false;
  for (const auto& flow : memory.flows().callees_first()) {
    for (const FlowStep& step : flow->steps()) {
      Instruction& loop = *step.instruction;
      if (!loop.Is(Opcode::kWhile)) continue;
      const Dataflow& body = memory.flows().of(loop.while_body());
      const int64_t bytes = TransferredBytes(body);
      if (bytes == 0) continue;
      const int32_t size = ChooseRingSize(loop, predictor, spare / bytes);
      if (size == 1) continue;
      spare -= size * bytes;
      SetRingSize(loop, size);
      StoreFromCopies(body, memory.of(loop.while_body()).aliasing);
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
