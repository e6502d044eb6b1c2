// The custom calls that say where a value should live, in their internal form.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "ferry/ir/instruction.h"

namespace ferry {

inline constexpr std::string_view kPinToDevice = "PinToDevice";
inline constexpr std::string_view kPinToDeviceSram = "PinToDeviceSram";

// MoveToHost or MoveToDevice.
bool IsMoveAnnotation(const Instruction& instruction);

// PinToDevice or PinToDeviceSram, which neither start nor end a host path.
bool IsDeviceHint(const Instruction& instruction);

// Fails unless `annotation` has one operand, of its own shape.
absl::Status CheckAnnotation(const Instruction& annotation);

// Removes an instruction whose value is that of its first operand.
void Bypass(Instruction* identity);

}  // namespace ferry
