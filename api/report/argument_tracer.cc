#include "ferry/api/report/argument_tracer.h"

#include <algorithm>

#include "ferry/ir/transfers.h"

namespace ferry {
namespace {

// An index or a scale does not make a value any less its argument's.
constexpr int64_t kScalarBytes = 8;

struct Inputs {
  std::optional<int32_t> largest;  // Of the arguments among them.
  bool are_all_its = true;         // Whether all of them come from that argument.
};

Inputs InputsOf(const FlowStep& step, const std::vector<std::optional<int32_t>>& sources) {
  Inputs inputs;
  int64_t most = 0;
  for (int32_t leaf = 0; leaf < std::ssize(step.operands); ++leaf) {
    const ByteView& view = step.operands[leaf];
    const std::optional<int32_t> source = sources[view.value];
    const bool is_blank =
        !source && std::ranges::count(step.outputs, leaf, &StepOutput::target) > 0;
    if (view.size <= kScalarBytes || is_blank) continue;
    if (!source || (inputs.largest && source != inputs.largest)) inputs.are_all_its = false;
    if (source && view.size > most) {
      inputs.largest = source;
      most = view.size;
    }
  }
  return inputs;
}

}  // namespace

ArgumentTracer::ArgumentTracer(const MemoryUsage& memory) {
  const Dataflow& entry = *memory.flows().callees_first().back();
  Sources parameters(entry.parameter_values().size());
  for (int32_t leaf = 0; leaf < std::ssize(parameters); ++leaf) parameters[leaf] = leaf;
  Trace(memory, entry, parameters);
  TraceSlices(entry);
}

std::optional<int32_t> ArgumentTracer::ArgumentOf(const Instruction& step) const {
  const auto found = arguments_.find(&step);
  return found != arguments_.end() ? found->second : std::nullopt;
}

std::optional<int64_t> ArgumentTracer::SliceOf(const Instruction& step) const {
  const auto found = slices_.find(&step);
  return found != slices_.end() ? std::optional(found->second) : std::nullopt;
}

void ArgumentTracer::TraceSlices(const Dataflow& entry) {
  for (const FlowStep& step : entry.steps()) {
    for (const StepRead& read : step.reads) {
      const ArrayValue& value = entry.values()[read.bytes.value];
      const Shape& shape = value.definer->shape();
      if (value.definer->Is(Opcode::kParameter)) {
        if (shape.is_array() && shape.rank() > 1 && read.bytes.size > 0 &&
            read.bytes.size < value.size && read.bytes.size == value.size / shape.dims()[0]) {
          slices_[step.instruction] = read.bytes.offset / read.bytes.size;
        }
      } else if (value.step >= 0) {
        const Instruction& producer = *entry.steps()[value.step].instruction;
        const std::optional<int64_t> loaded = SliceOf(producer);
        if (loaded && TransferDirection(producer)) slices_[step.instruction] = *loaded;
      }
    }
  }
}

void ArgumentTracer::Trace(const MemoryUsage& memory, const Dataflow& flow,
                           const Sources& parameters) {
  const Aliasing& aliasing = memory.of(&flow.computation()).aliasing;
  Sources sources(flow.values().size());
  for (size_t leaf = 0; leaf < parameters.size(); ++leaf) {
    sources[flow.parameter_values()[leaf]] = parameters[leaf];
  }
  for (const FlowStep& step : flow.steps()) {
    const Inputs inputs = InputsOf(step, sources);
    const bool is_loop = step.instruction->Is(Opcode::kWhile);
    for (const StepOutput& output : step.outputs) {
      const AliasedBuffer& buffer = aliasing.buffers[aliasing.places[output.value].buffer];
      if (buffer.parameter && buffer.space != MemorySpace::kDevice) {
        sources[output.value] = parameters[*buffer.parameter];  // A donated argument's update.
      } else if (output.target && sources[step.operands[*output.target].value]) {
        sources[output.value] = sources[step.operands[*output.target].value];
      } else if (inputs.are_all_its && !is_loop) {
        sources[output.value] = inputs.largest;
      }
    }
    if (is_loop) {
      Sources slots;
      for (const ByteView& view : step.operands) slots.push_back(sources[view.value]);
      const Dataflow& body = memory.flows().of(step.instruction->while_body());
      slots.resize(body.parameter_values().size());
      Trace(memory, body, slots);
    } else if (TransferDirection(*step.instruction) && !step.outputs.empty()) {
      arguments_[step.instruction] = sources[step.outputs[0].value];
    } else {
      arguments_[step.instruction] = inputs.largest;
    }
  }
}

}  // namespace ferry
