#include "ferry/support/physical_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "ferry/support/control_group.h"
#include "ferry/support/math.h"

namespace ferry {

int64_t PhysicalMemoryBytes() {
  static const int64_t bytes = [] {
    const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    return std::min(installed, ReadControlGroupLimits().memory_bytes.value_or(installed));
  }();
  return bytes;
}

int64_t AvailableMemoryBytes() {
  const std::optional<int64_t> kibibytes = ReadSystemNumber("/proc/meminfo", "MemAvailable:");
  const int64_t of_machine = kibibytes ? *kibibytes * kKiB : PhysicalMemoryBytes();
  return std::min(of_machine, ReadControlGroupLimits().memory_left.value_or(of_machine));
}

bool HasAddressSpaceFor(int64_t bytes) {
  void* probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

}  // namespace ferry
