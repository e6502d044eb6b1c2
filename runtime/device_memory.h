#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ferry/ir/shape.h"

namespace ferry {

// Bytes that a device allocated, in either of its spaces. Owns nothing. The CPU may touch them
// only if they are in the host space.
struct DeviceMemory {
  void* data = nullptr;
  int64_t size = 0;
  MemorySpace space = MemorySpace::kDevice;

  DeviceMemory Part(int64_t offset, int64_t bytes) const {
    return {static_cast<std::byte*>(data) + offset, bytes, space};
  }
  friend bool operator==(const DeviceMemory&, const DeviceMemory&) = default;
};

inline std::string_view SpaceName(MemorySpace space) {
  return space == MemorySpace::kHost ? "host" : "device";
}

}  // namespace ferry
