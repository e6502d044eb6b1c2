// Which instructions of a placed module move bytes between host and device.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"

namespace ferry {

enum class Direction : uint8_t { kHostToDevice, kDeviceToHost };

// The root of an async-start's callee. Any other instruction is its own operation.
const Instruction& WrappedOperation(const Instruction& instruction);

// Set for a copy between the spaces, a slice or dynamic-slice from host to device, and a
// dynamic-update-slice of a device update into a host target; and for the start of any of these.
std::optional<Direction> TransferDirection(const Instruction& instruction);

// The bytes that a transfer, or its start, moves.
int64_t TransferBytes(const Instruction& transfer);

}  // namespace ferry
