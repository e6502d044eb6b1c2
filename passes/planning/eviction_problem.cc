#include "ferry/passes/planning/eviction_problem.h"

#include <algorithm>
#include <numeric>

#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/planning/room.h"
#include "ferry/support/math.h"
#include "ferry/support/range_map.h"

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
    DescribeValues();
    const std::vector<int64_t> fixed = FindMovableValues();
    double clock = 0;
    for (const FlowStep& step : flow_.steps()) {
      EvictionProblem::Step& described = DescribeStep(step);
      described.fixed_bytes = fixed[step.position];
      described.begin = clock;
      if (!described.engine) clock += described.seconds;
    }
    LetLoadsRepeat();
    return std::move(problem_);
  }

 private:
  void DescribeValues() {
    for (const ArrayValue& value : flow_.values()) {
      const int32_t id = required_.places[problem_.values.size()].buffer;
      const bool on_device = value.space == MemorySpace::kDevice;
      problem_.values.push_back({.bytes = on_device ? RoundUp(value.size, kPlanningGranule) : 0,
                                 .definer = value.step,
                                 .is_permanent = value.step < 0 && !required_.buffers[id].result});
    }
  }

  // Of the values that share a buffer, those can move that fill it, and that come after all others
  // are dead. Returns the bytes of the rest, by position.
  std::vector<int64_t> FindMovableValues() {
    std::vector<int32_t> last_use(flow_.values().size());
    for (const FlowStep& step : flow_.steps()) {
      for (const ByteView& operand : step.operands) last_use[operand.value] = step.position;
    }
    std::vector<std::vector<int32_t>> tenants(required_.buffers.size());
    for (int32_t value = 0; value < last_use.size(); ++value) {
      tenants[required_.places[value].buffer].push_back(value);
    }
    std::vector<bool> holds_result(tenants.size());
    for (const ByteView& result : flow_.results()) {
      holds_result[required_.PlaceOf(result).buffer] = true;
    }
    std::vector<int64_t> profile(flow_.order().size() + 1);
    for (size_t id = 0; id < tenants.size(); ++id) {
      const AliasedBuffer& buffer = required_.buffers[id];
      if (!buffer.is_temporary() || buffer.space != MemorySpace::kDevice) continue;
      int32_t end = buffer.last + 1;
      if (!holds_result[id] && buffer.size >= kPlanningGranule) {
        end = MarkMovable(buffer, tenants[id], last_use);
      }
      profile[std::min(buffer.first, end)] += RoundUp(buffer.size, kPlanningGranule);
      profile[end] -= RoundUp(buffer.size, kPlanningGranule);
    }
    std::partial_sum(profile.begin(), profile.end(), profile.begin());
    return profile;
  }

  // Returns the position from which on the buffer holds only movable values.
  int32_t MarkMovable(const AliasedBuffer& buffer, const std::vector<int32_t>& tenants,
                      const std::vector<int32_t>& last_use) {
    std::vector<int32_t> others_end = {0};
    for (const int32_t id : tenants)
      others_end.push_back(std::max(others_end.back(), last_use[id]));
    int32_t end = buffer.last + 1;
    for (size_t i = tenants.size(); i-- > 0;) {
      const ArrayValue& value = flow_.values()[tenants[i]];
      const FlowStep& step = flow_.steps()[value.step];
      if (value.size != buffer.size || others_end[i] > step.position) break;
      problem_.values[tenants[i]].is_movable = true;
      end = step.position;
      // What is half filled is about to be written again.
      const std::vector<OutputPiece>& pieces = step.outputs[value.output].pieces;
      if (pieces.size() != 1 || pieces[0].size != buffer.size) break;
    }
    return end;
  }

  // A donated argument on the host can be loaded again, each part until the result replaces it.
  void LetLoadsRepeat() {
    absl::flat_hash_map<int32_t, RangeMap<int32_t>> first_writes;  // By buffer.
    for (int32_t id = std::ssize(flow_.steps()) - 1; id >= 0; --id) {
      const FlowStep& step = flow_.steps()[id];
      for (const StepOutput& output : step.outputs) {
        if (flow_.values()[output.value].space != MemorySpace::kHost) continue;
        for (const OutputPiece& piece : output.pieces) {
          const BufferPlace place = required_.PlaceOf({output.value, piece.offset});
          first_writes[place.buffer].Assign(place.offset, place.offset + piece.size, id);
        }
      }
      for (const StepRead& read : step.reads) {
        const ArrayValue& source = flow_.values()[read.bytes.value];
        if (source.step >= 0 || source.space != MemorySpace::kHost) continue;
        problem_.values[read.bytes.value].is_permanent = true;
        int32_t& until = problem_.steps[id].repeatable_until;
        const BufferPlace place = required_.PlaceOf(read.bytes);
        first_writes[place.buffer].Visit(
            place.offset, place.offset + read.bytes.size,
            [&](int64_t, int64_t, int32_t write) { until = std::min(until, write); });
      }
    }
  }

  EvictionProblem::Step& DescribeStep(const FlowStep& step) {
    const auto id = static_cast<int32_t>(problem_.steps.size());
    EvictionProblem::Step& described = problem_.steps.emplace_back();
    described.engine = EngineOf(*step.instruction);
    described.is_gather = step.operation->Is(Opcode::kAllGather);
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
  Aliasing required_;  // Only the sharing that must be, without reuse of operands.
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
