#include "ferry/codegen/lowering/buffer_assignment.h"

#include <algorithm>

#include "ferry/codegen/lowering/packing.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

void PackSpace(const Dataflow& flow, const Aliasing& aliasing, MemorySpace space,
               FrameLayout& layout) {
  std::vector<Reservation> reservations;
  std::vector<int64_t*> offsets;
  const auto reserve = [&](int64_t size, int32_t first, int32_t last, int64_t& offset) {
    if (size == 0) return;
    reservations.push_back({size, first, last});
    offsets.push_back(&offset);
  };
  for (size_t id = 0; id < aliasing.buffers.size(); ++id) {
    const AliasedBuffer& buffer = aliasing.buffers[id];
    if (buffer.space != space || !buffer.is_temporary()) continue;
    const int64_t size = RoundUp(buffer.size, kBufferAlignment);
    if (Rotates(buffer, flow)) {
      reserve(size * flow.handover().ring_size, 0, static_cast<int32_t>(flow.order().size()),
              layout.offsets[id]);
    } else {
      reserve(size, buffer.first, buffer.last, layout.offsets[id]);
    }
  }
  for (size_t id = 0; id < flow.steps().size(); ++id) {
    FrameLayout::Scratch& scratch = layout.scratch[id];
    reserve(RoundUp(scratch.size[space], kBufferAlignment), flow.steps()[id].position,
            flow.steps()[id].until, scratch.offset[space]);
  }
  const Packing packing = Pack(reservations);
  for (size_t i = 0; i < offsets.size(); ++i) *offsets[i] = packing.offsets[i];
  layout.size[space] = packing.size;
}

}  // namespace

BufferAssignment::BufferAssignment(
    const MemoryUsage& memory, absl::FunctionRef<BySpace<int64_t>(const FlowStep&)> scratch_bytes) {
  for (const auto& flow : memory.flows().callees_first()) {
    const Aliasing& aliasing = memory.of(&flow->computation()).aliasing;
    FrameLayout layout{.offsets = std::vector<int64_t>(aliasing.buffers.size())};
    for (const FlowStep& step : flow->steps()) {
      const Instruction& operation = *step.operation;
      FrameLayout::Scratch& scratch = layout.scratch.emplace_back();
      if (operation.Is(Opcode::kWhile) || operation.Is(Opcode::kConditional)) {
        scratch.size = NestedBytes(operation);
      } else if (!aliasing.IsFree(step)) {
        scratch.size = scratch_bytes(step);
      }
    }
    for (const MemorySpace space : {MemorySpace::kDevice, MemorySpace::kHost}) {
      PackSpace(*flow, aliasing, space, layout);
    }
    frames_[&flow->computation()] = std::move(layout);
  }
}

BySpace<int64_t> BufferAssignment::NestedBytes(const Instruction& control_flow) const {
  BySpace<int64_t> bytes;
  for (const MemorySpace space : {MemorySpace::kDevice, MemorySpace::kHost}) {
    for (const Computation* callee : control_flow.callees()) {
      const int64_t block = of(callee).size[space];
      // A condition runs while its body's transfers are still under way; branches never meet.
      bytes[space] =
          control_flow.Is(Opcode::kWhile) ? bytes[space] + block : std::max(bytes[space], block);
    }
  }
  return bytes;
}

}  // namespace ferry
