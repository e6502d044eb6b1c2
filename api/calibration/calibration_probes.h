// The small programs that a calibration times. Each spends its time on one of the cost model's
// figures.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/passes/target.h"

namespace ferry {

struct Probe {
  std::string title;
  double Hardware::* figure;
  std::string hlo;
};

// In an order in which each depends only on figures before it. `large_bytes` is a size of array
// that is beyond the caches.
std::vector<Probe> ProbesFor(const Target& target, int64_t large_bytes);

}  // namespace ferry
