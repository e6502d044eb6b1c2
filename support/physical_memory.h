#pragma once

#include <unistd.h>

#include <cstdint>

namespace ferry {

inline int64_t PhysicalMemoryBytes() {
  static const int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace ferry
