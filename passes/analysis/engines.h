#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"

namespace ferry {

// What can work beside the device's compute. EngineOf never gives the last three: only lowered
// programs use the disk, and kCompute is for simulations that queue compute like the others.
enum class Engine : uint8_t {
  kHostToDevice,
  kDeviceToHost,
  kHostCompute,
  kNetwork,
  kDiskRead,
  kDiskWrite,
  kCompute
};
inline constexpr int kEngineCount = 7;

// Set for a transfer, a host call or a collective, and for the start of one.
std::optional<Engine> EngineOf(const Instruction& instruction);

}  // namespace ferry
