#include "ferry/api/search/limits.h"

namespace ferry {

MemoryLimits LimitsOf(const CompileOptions& options) {
  MemoryLimits limits = {options.device_memory_limit, options.host_memory_limit};
  const int64_t capacity = options.target.hardware.memory_bytes;
  if (!limits.device_bytes && capacity > 0) limits.device_bytes = capacity;
  return limits;
}

}  // namespace ferry
