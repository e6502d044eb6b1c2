// Packs buffers with known lifetimes into one block.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace ferry {

// Bytes that are needed from time `first` to time `last`, inclusive.
struct Reservation {
  int64_t size = 0;
  int32_t first = 0;
  int32_t last = 0;
};

struct Packing {
  std::vector<int64_t> offsets;
  int64_t size = 0;
};

// Offsets at which reservations that overlap in time share no byte. Each is a sum of sizes, and so
// has any alignment that all the sizes have.
Packing Pack(absl::Span<const Reservation> reservations);

}  // namespace ferry
