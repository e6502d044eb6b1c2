#include "ferry/passes/planning/room.h"

#include <limits>

#include "ferry/passes/cost/memory_usage.h"

namespace ferry {

int64_t HostRoom(const Module& module, const CompileOptions& options) {
  if (!options.host_memory_limit) return std::numeric_limits<int64_t>::max();
  return *options.host_memory_limit - MemoryUsage(module, MemorySpace::kHost).peak_bytes();
}

}  // namespace ferry
