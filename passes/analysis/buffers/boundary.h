// Sizes that can be read off a module without planning it. Its boundary is its arguments and
// results.
#pragma once

#include <cstdint>

#include "ferry/ir/module.h"

namespace ferry {

// Of the arguments and results in one space. A donated argument and its result count once.
int64_t BoundaryBytes(const Module& module, MemorySpace space);

// The pieces in which to stream `host_bytes` through that much spare device memory.
int64_t StreamingChunkBytes(int64_t spare_bytes, int64_t host_bytes);

// Of the entry, and of its loops and branches.
int64_t InstructionCount(const Module& module);

}  // namespace ferry
