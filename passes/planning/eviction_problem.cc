#include "ferry/passes/planning/eviction_problem.h"

#include <algorithm>
#include <numeric>

#include "ferry/passes/planning/decisions.h"
#include "ferry/passes/planning/room.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

class ProblemBuilder {
 public:
  ProblemBuilder(const Dataflow& flow, const MemoryUsage& memory, const Predictor& predictor)
      : flow_(flow),
        memory_(memory),
        predictor_(predictor),
        required_(AnalyzeAliasing(flow, OperandReuse::kOff)) {}

  EvictionProblem Build() && {
    const std::vector<bool> movable = MovableBuffers();
    DescribeValues(movable);
    const std::vector<int64_t> fixed = FixedProfile(movable);
    double clock = 0;
    for (const FlowStep& step : flow_.steps()) {
      EvictionProblem::Step& described = DescribeStep(step);
      described.fixed_bytes = fixed[step.position];
      described.begin = clock;
      if (!described.engine) clock += described.seconds;
    }
    return std::move(problem_);
  }

 private:
  std::vector<bool> MovableBuffers() const {
    std::vector<int32_t> tenants(required_.buffers.size());
    for (const BufferPlace& place : required_.places) ++tenants[place.buffer];
    for (const ByteView& result : flow_.results()) ++tenants[required_.PlaceOf(result).buffer];
    std::vector<bool> movable;
    movable.reserve(tenants.size());
    for (const AliasedBuffer& buffer : required_.buffers) {
      movable.push_back(tenants[movable.size()] == 1 && buffer.is_temporary() &&
                        buffer.space == MemorySpace::kDevice && buffer.size >= kPlanningGranule);
    }
    return movable;
  }

  void DescribeValues(const std::vector<bool>& movable) {
    for (const ArrayValue& value : flow_.values()) {
      const int32_t id = required_.places[problem_.values.size()].buffer;
      const bool on_device = value.space == MemorySpace::kDevice;
      problem_.values.push_back({.bytes = on_device ? RoundUp(value.size, kPlanningGranule) : 0,
                                 .definer = value.step,
                                 .is_movable = movable[id],
                                 .is_permanent = value.step < 0 && !required_.buffers[id].result});
    }
  }

  std::vector<int64_t> FixedProfile(const std::vector<bool>& movable) const {
    std::vector<int64_t> profile(flow_.order().size() + 1);
    for (size_t id = 0; id < movable.size(); ++id) {
      const AliasedBuffer& buffer = required_.buffers[id];
      if (movable[id] || !buffer.is_temporary() || buffer.space != MemorySpace::kDevice) continue;
      profile[buffer.first] += RoundUp(buffer.size, kPlanningGranule);
      profile[buffer.last + 1] -= RoundUp(buffer.size, kPlanningGranule);
    }
    std::partial_sum(profile.begin(), profile.end(), profile.begin());
    return profile;
  }

  EvictionProblem::Step& DescribeStep(const FlowStep& step) {
    const auto id = static_cast<int32_t>(problem_.steps.size());
    EvictionProblem::Step& described = problem_.steps.emplace_back();
    described.engine = EngineOf(*step.instruction);
    described.seconds = predictor_.Seconds(flow_, step);
    described.is_repeatable = IsRepeatable(*step.instruction) && !required_.IsFree(step);
    for (const ByteView& operand : step.operands) {
      std::vector<int32_t>& readers = problem_.values[operand.value].readers;
      if (!readers.empty() && readers.back() == id) continue;
      readers.push_back(id);
      described.inputs.push_back(operand.value);
    }
    for (const StepOutput& output : step.outputs) {
      described.outputs.push_back(output.value);
      described.is_repeatable &=
          !output.target && flow_.values()[output.value].space == MemorySpace::kDevice;
      FindOverwrite(output.value, described);
    }
    if (step.operation->Is(Opcode::kWhile) || step.operation->Is(Opcode::kConditional)) {
      for (const Computation* callee : step.operation->callees()) {
        described.nested_bytes = std::max(described.nested_bytes, memory_.of(callee).peak);
      }
    }
    return described;
  }

  void FindOverwrite(int32_t output, EvictionProblem::Step& step) const {
    const std::vector<BufferPlace>& places = memory_.of(&flow_.computation()).aliasing.places;
    if (!problem_.values[output].is_movable) return;
    const auto input = std::ranges::find_if(step.inputs, [&](int32_t it) {
      return problem_.values[it].is_movable && places[it] == places[output];
    });
    if (input != step.inputs.end()) step.overwrites.emplace_back(output, *input);
  }

  const Dataflow& flow_;
  const MemoryUsage& memory_;
  const Predictor& predictor_;
  Aliasing required_;
  EvictionProblem problem_;
};

}  // namespace

int64_t EvictionProblem::LeastPeak() const {
  int64_t peak = 0;
  for (const Step& step : steps) {
    int64_t bytes = step.fixed_bytes;
    for (const std::vector<int32_t>* ids : {&step.inputs, &step.outputs}) {
      for (const int32_t id : *ids) bytes += values[id].is_movable ? values[id].bytes : 0;
    }
    for (const auto& [output, input] : step.overwrites) bytes -= values[input].bytes;
    peak = std::max(peak, bytes);
  }
  return peak;
}

EvictionProblem DescribeEvictionProblem(const Dataflow& flow, const MemoryUsage& memory,
                                        const Predictor& predictor) {
  return ProblemBuilder(flow, memory, predictor).Build();
}

}  // namespace ferry
