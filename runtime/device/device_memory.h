#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "ferry/ir/shape.h"

namespace ferry {

// Bytes that a device allocated, in its own memory or the host's. Owns nothing. The CPU may touch
// them only if they are in the host space. On the disk, `data` is no address but the DiskArray.
struct DeviceMemory {
  void* data = nullptr;
  int64_t size = 0;
  MemorySpace space = MemorySpace::kDevice;

  DeviceMemory Part(int64_t offset, int64_t bytes) const {
    return {static_cast<std::byte*>(data) + offset, bytes, space};
  }
  friend bool operator==(const DeviceMemory&, const DeviceMemory&) = default;
};

inline std::string_view SpaceName(MemorySpace space) { return InfoOf(space).name; }

// How an error about that space begins.
inline std::string OutOf(MemorySpace space) {
  return "out of " + std::string(SpaceName(space)) + " " + std::string(InfoOf(space).resource);
}

}  // namespace ferry
