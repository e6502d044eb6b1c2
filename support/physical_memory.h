// How much host memory this process may use.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace ferry {

// The most that this process may have: the machine's, unless its control group allows less.
int64_t PhysicalMemoryBytes();

// What it can take now, beyond what it has, before the system swaps or kills.
int64_t AvailableMemoryBytes();

// Of that, what may be pinned. The system cannot page such memory out, so some is left to it.
inline int64_t PinnableMemoryBytes() { return AvailableMemoryBytes() - PhysicalMemoryBytes() / 32; }

// Whether this much more could be mapped. For libraries that would hang or abort if not.
bool HasAddressSpaceFor(int64_t bytes);

}  // namespace ferry
