#include "ferry/passes/schedule/overlap_problem.h"

#include <algorithm>

#include "ferry/passes/cost/unfused_estimates.h"
#include "ferry/support/range_map.h"

namespace ferry {
namespace {

using Role = OverlapProblem::Role;

class ProblemBuilder {
 public:
  ProblemBuilder(const Dataflow& flow, const MemoryUsage& memory, const Predictor& predictor)
      : flow_(flow),
        frame_(memory.of(&flow.computation())),
        predictor_(predictor),
        // Reusing an operand's buffer is a nicety, which no transfer should have to wait for.
        required_(AnalyzeAliasing(flow, OperandReuse::kOff)),
        problem_{.nodes = std::vector<OverlapProblem::Node>(flow.order().size()),
                 .profile = frame_.profile} {}

  OverlapProblem Build() && {
    AddDataEdges();
    std::vector<RangeMap<Accesses>> accesses(required_.buffers.size());
    for (size_t id = 0; id < accesses.size(); ++id) {
      accesses[id].Assign(0, required_.buffers[id].size, {});
    }
    for (const FlowStep& step : flow_.steps()) {
      if (required_.IsFree(step)) continue;
      Describe(step);
      AddHazardEdges(step, accesses);
    }
    FindRoundTrips();
    if (std::ranges::count(problem_.nodes, Engine::kNetwork, &OverlapProblem::Node::engine) > 0) {
      FreeComputeAroundCollectives();
    }
    return std::move(problem_);
  }

 private:
  struct Accesses {
    const FlowStep* writer = nullptr;
    std::vector<const FlowStep*> readers;
  };

  void AddEdge(int32_t from, int32_t to) {
    problem_.nodes[from].successors.push_back(to);
    ++problem_.nodes[to].input_count;
  }

  void AddDataEdges() {
    absl::flat_hash_map<const Instruction*, int32_t> positions;
    int32_t last_effect = -1;
    for (int32_t position = 0; position < flow_.order().size(); ++position) {
      const Instruction* instruction = flow_.order()[position];
      positions[instruction] = position;
      for (const Instruction* operand : instruction->operands()) {
        AddEdge(positions.at(operand), position);
      }
      for (const Instruction* before : instruction->control_predecessors()) {
        AddEdge(positions.at(before), position);
      }
      if (!instruction->HasSideEffect()) continue;
      if (last_effect >= 0) AddEdge(last_effect, position);
      last_effect = flow_.StepOf(instruction)->until;
    }
  }

  void AddHazardEdges(const FlowStep& step, std::vector<RangeMap<Accesses>>& accesses) {
    const auto follow = [&](const FlowStep* earlier) {
      if (earlier != nullptr && earlier != &step) AddEdge(earlier->until, step.position);
    };
    for (const StepRead& read : step.reads) {
      const BufferPlace place = required_.PlaceOf(read.bytes);
      const AliasedBuffer& buffer = required_.buffers[place.buffer];
      if (!buffer.is_temporary() && !buffer.result) continue;
      accesses[place.buffer].Visit(place.offset, place.offset + read.bytes.size,
                                   [&](int64_t, int64_t, Accesses& last) {
                                     follow(last.writer);
                                     last.readers.push_back(&step);
                                   });
    }
    for (const StepOutput& output : step.outputs) {
      for (const OutputPiece& piece : output.pieces) {
        if (required_.IsInPlace(step, output, piece)) continue;
        const BufferPlace place = required_.PlaceOf({output.value, piece.offset});
        const int64_t end = place.offset + piece.size;
        accesses[place.buffer].Visit(place.offset, end, [&](int64_t, int64_t, Accesses& last) {
          follow(last.writer);
          std::ranges::for_each(last.readers, follow);
        });
        accesses[place.buffer].Assign(place.offset, end, {&step});
      }
    }
  }

  // The buffer of `view`, if it takes device memory only while it is live.
  const AliasedBuffer* Temporary(const ByteView& view) const {
    const AliasedBuffer& buffer = required_.buffers[required_.PlaceOf(view).buffer];
    const bool is_temporary =
        buffer.is_temporary() && buffer.space == MemorySpace::kDevice && !Rotates(buffer, flow_);
    return is_temporary ? &buffer : nullptr;
  }

  int64_t NewBytes(const FlowStep& step) const {
    int64_t bytes = 0;
    for (const StepOutput& output : step.outputs) {
      const AliasedBuffer* buffer = Temporary({output.value});
      if (buffer != nullptr && buffer->first == step.position) bytes += buffer->size;
    }
    return bytes;
  }

  void Describe(const FlowStep& step) {
    OverlapProblem::Node& node = problem_.nodes[step.position];
    node.seconds = predictor_.Seconds(flow_, step);
    node.role = step.until == step.position ? Role::kCompute : Role::kStart;
    if (node.role == Role::kCompute) return;
    problem_.nodes[step.until].role = Role::kDone;
    node.engine = *EngineOf(*step.instruction);
    node.is_reduction = node.engine == Engine::kNetwork && !step.operation->Is(Opcode::kAllGather);
    node.early_bytes = NewBytes(step);
    node.release = static_cast<int32_t>(flow_.order().size());
    for (const StepRead& read : step.reads) {
      const AliasedBuffer* buffer = Temporary(read.bytes);
      if (buffer == nullptr) continue;
      node.late_bytes += buffer->size;
      node.release = std::min(node.release, buffer->last);
    }
  }

  void FreeComputeAroundCollectives() {
    std::vector<bool> is_gathered(flow_.values().size()), is_read_otherwise(flow_.values().size());
    for (const FlowStep& step : flow_.steps()) {
      std::vector<bool>& marks =
          step.operation->Is(Opcode::kAllGather) ? is_gathered : is_read_otherwise;
      for (const ByteView& operand : step.operands) marks[operand.value] = true;
    }
    const auto only_feeds = [&](const StepOutput& output) {
      return is_gathered[output.value] && !is_read_otherwise[output.value];
    };
    for (const FlowStep& step : flow_.steps()) {
      OverlapProblem::Node& node = problem_.nodes[step.position];
      const Instruction& operation = *step.operation;
      if (node.role != Role::kCompute || operation.Is(Opcode::kWhile) ||
          operation.Is(Opcode::kConditional) || operation.HasSideEffect()) {
        continue;
      }
      if (!RunsAlone(operation) && NewBytes(step) > 0 &&
          std::ranges::all_of(step.outputs, only_feeds)) {
        node.role = Role::kFeed;
        node.engine = Engine::kCompute;
        node.early_bytes = NewBytes(step);
      }
      node.may_be_passed = true;
      for (const ByteView& operand : step.operands) {
        if (const AliasedBuffer* buffer = Temporary(operand)) {
          node.reads.push_back({required_.PlaceOf(operand).buffer, buffer->last, buffer->size});
        }
      }
    }
  }

  void FindRoundTrips() {
    std::vector<OverlapProblem::RoundTrip> by_value(flow_.values().size());
    const auto is_copy = [](const FlowStep& step) {
      return step.operation->Is(Opcode::kCopyStart);
    };
    for (const FlowStep& step : flow_.steps()) {
      if (is_copy(step) && EngineOf(*step.instruction) == Engine::kDeviceToHost) {
        by_value[step.outputs[0].value] = {step.position, {}, step.operands[0].size};
      }
      for (const ByteView& operand : step.operands) {
        OverlapProblem::RoundTrip& trip = by_value[operand.value];
        if (is_copy(step) && flow_.IsWhole(operand)) {
          trip.loads.push_back(step.position);
        } else {
          trip.bytes = 0;
        }
      }
    }
    for (const ByteView& result : flow_.results()) by_value[result.value].bytes = 0;
    for (OverlapProblem::RoundTrip& trip : by_value) {
      if (trip.bytes > 0 && !trip.loads.empty()) problem_.round_trips.push_back(std::move(trip));
    }
    std::ranges::stable_sort(problem_.round_trips, {},
                             [](const auto& trip) { return trip.loads.back() - trip.store; });
  }

  const Dataflow& flow_;
  const MemoryUsage::Frame& frame_;
  const Predictor& predictor_;
  Aliasing required_;
  OverlapProblem problem_;
};

}  // namespace

OverlapProblem DescribeOverlapProblem(const Dataflow& flow, const MemoryUsage& memory,
                                      const Predictor& predictor) {
  return ProblemBuilder(flow, memory, predictor).Build();
}

}  // namespace ferry
