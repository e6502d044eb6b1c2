// Memory from the operating system.
#pragma once

#include <cstdint>

#include "ferry/support/math.h"

namespace ferry {

// Of every block that a device or a pool hands out.
inline constexpr int64_t kBlockAlignment = 256;

// Blocks of at least this size have pages to themselves, huge ones where the system offers them.
inline constexpr int64_t kHugePageSize = 2 * kMiB;

// Null if the system refuses. `bytes` is positive.
void* AllocateSystemMemory(int64_t bytes);
void FreeSystemMemory(void* data, int64_t bytes);

// Has the system supply a new block's pages now, on all cores.
void TouchPages(void* data, int64_t bytes);

}  // namespace ferry
