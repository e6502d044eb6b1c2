// The memory limits that a plan has to meet.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/passes/options.h"
#include "ferry/runtime/program/footprint.h"

namespace ferry {

// The options' limits. Without one for the device, the target's memory is the limit.
MemoryLimits LimitsOf(const CompileOptions& options);

// Negative if `bytes` leaves room, and zero with no limit.
inline int64_t Excess(int64_t bytes, std::optional<int64_t> limit) {
  return bytes - limit.value_or(bytes);
}

}  // namespace ferry
