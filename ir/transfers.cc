#include "ferry/ir/transfers.h"

#include "ferry/ir/computation.h"

namespace ferry {
namespace {

// The operand whose bytes would cross, if the instruction is of a kind that can be a transfer.
const Instruction* Source(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kCopy:
    case Opcode::kCopyStart:
    case Opcode::kSlice:
    case Opcode::kDynamicSlice:
      return instruction.operand(0);
    case Opcode::kDynamicUpdateSlice:
      return instruction.operand(1);
    default:
      return nullptr;
  }
}

const Shape& Destination(const Instruction& transfer) {
  return transfer.Is(Opcode::kCopyStart) ? transfer.shape().element(0) : transfer.shape();
}

}  // namespace

const Instruction& WrappedOperation(const Instruction& instruction) {
  return instruction.Is(Opcode::kAsyncStart) ? *instruction.callee()->root() : instruction;
}

std::optional<Direction> TransferDirection(const Instruction& instruction) {
  const Instruction& core = WrappedOperation(instruction);
  const Instruction* source = Source(core);
  if (source == nullptr || !Destination(core).is_array() ||
      source->shape().on_host() == Destination(core).on_host() || core.is_host_compute()) {
    return std::nullopt;
  }
  return source->shape().on_host() ? Direction::kHostToDevice : Direction::kDeviceToHost;
}

int64_t TransferBytes(const Instruction& transfer) {
  const Instruction& core = WrappedOperation(transfer);
  return (core.Is(Opcode::kDynamicUpdateSlice) ? core.operand(1)->shape() : Destination(core))
      .byte_size();
}

}  // namespace ferry
