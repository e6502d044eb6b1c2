// How much memory a program needs, and whether that is within the limits.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

// The most memory that a run holds in each space: arguments, results, constants and temporaries,
// those of host computations included.
struct Footprint {
  int64_t device_bytes = 0;
  int64_t host_bytes = 0;
  int64_t disk_bytes = 0;
};

struct MemoryLimits {
  std::optional<int64_t> device_bytes;
  std::optional<int64_t> host_bytes;
  std::optional<int64_t> disk_bytes;
};

Footprint FootprintOf(const Program& program);

// Resource exhausted, naming the space, if the footprint is over a limit.
absl::Status CheckLimits(const Footprint& footprint, const MemoryLimits& limits);

// If `status` says that a space is out of memory, adds what the program has in that space.
absl::Status WithPeakBuffers(const Program& program, const absl::Status& status);

}  // namespace ferry
