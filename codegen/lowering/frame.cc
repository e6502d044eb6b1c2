#include "ferry/codegen/lowering/frame.h"

#include <utility>

#include "ferry/support/math.h"

namespace ferry {

Frame::Frame(ProgramAssembler& assembler, const Computation* computation, FrameBinding binding)
    : assembler_(assembler),
      flow_(assembler.memory.flows().of(computation)),
      aliasing_(assembler.memory.of(computation).aliasing),
      layout_(assembler.assignment.of(computation)),
      binding_(std::move(binding)),
      scalars_(flow_, binding_.known_parameters) {}

Slice Frame::SliceOf(const ByteView& view) const {
  const BufferPlace place = aliasing_.PlaceOf(view);
  const AliasedBuffer& buffer = aliasing_.buffers[place.buffer];
  Slice whole;
  if (buffer.result) {
    whole = binding_.results[*buffer.result];
  } else if (buffer.parameter) {
    whole = binding_.parameters[*buffer.parameter];
  } else if (buffer.constant != nullptr) {
    whole = assembler_.AddConstant(*buffer.constant, buffer.space);
  } else {
    whole = binding_.block[buffer.space].Part(layout_.offsets[place.buffer], buffer.size);
    if (Rotates(buffer, flow_)) {
      whole.rotation = {binding_.loop, flow_.handover().ring_size,
                        RoundUp(buffer.size, kBufferAlignment)};
    }
  }
  return whole.Part(place.offset, view.size);
}

std::vector<Slice> Frame::Operands(const FlowStep& step) const {
  std::vector<Slice> slices;
  slices.reserve(step.operands.size());
  for (const ByteView& operand : step.operands) slices.push_back(SliceOf(operand));
  return slices;
}

std::vector<Slice> Frame::Results(const FlowStep& step) const {
  std::vector<Slice> slices;
  for (const ByteView& leaf : flow_.LeavesOf(step.instruction)) slices.push_back(SliceOf(leaf));
  return slices;
}

Slice Frame::Scratch(const FlowStep& step, MemorySpace space) const {
  const FrameLayout::Scratch& scratch = layout_.scratch[&step - flow_.steps().data()];
  return binding_.block[space].Part(scratch.offset[space], scratch.size[space]);
}

ScalarExprPtr Frame::ScalarOf(const ByteView& view, ElementType type) const {
  if (ScalarExprPtr known = scalars_.Find(view)) return known;
  return LoadExpr(SliceOf(view), type);
}

}  // namespace ferry
