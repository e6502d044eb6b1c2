#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "ferry/runtime/device/device_memory.h"

namespace ferry {

// Cuts aligned blocks out of one allocation, by best fit, and joins them as they come back.
class Arena {
 public:
  explicit Arena(DeviceMemory memory);

  std::optional<DeviceMemory> Take(int64_t bytes);
  void Return(DeviceMemory block);

 private:
  // A block's bytes with the padding that keeps the next one aligned.
  int64_t Footprint(int64_t offset, int64_t bytes) const;

  DeviceMemory memory_;
  std::map<int64_t, int64_t> gaps_;  // Offset to size.
};

}  // namespace ferry
