// What Linux's control groups, of either version, allow this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ferry {

// The tightest of its group and the groups above it. Unset where there is no bound.
struct ControlGroupLimits {
  std::optional<int64_t> memory_bytes;
  std::optional<int64_t> memory_left;  // Counting cached files, which the system can drop, as free.
  std::optional<int64_t> cores;
};

// Reads proc/ and sys/ under `root`, which tests set.
ControlGroupLimits ReadControlGroupLimits(const std::string& root = "");

// The number after `key` in a file of lines such as "MemAvailable: 12 kB". With no key, the first.
std::optional<int64_t> ReadSystemNumber(const std::string& path, const std::string& key = "");

}  // namespace ferry
