#pragma once

#include <compare>
#include <cstdint>
#include <optional>

namespace ferry {

// The few figures from which all of a plan's decisions follow. The search varies them.
struct Strategy {
  int64_t device_bytes = 0;
  // Of a byte in a scan's stack; see CompileOptions. Unset, scans keep the stacks that they have.
  std::optional<int64_t> price;
  // Intermediates above this size are tiled, and work on whole stacks moves into their loops.
  std::optional<int64_t> tile_bytes;
  // Arrays go to the host until this much is free beside the largest step, and long scans are
  // checkpointed. Unset, only the schedule parks values.
  std::optional<int64_t> spare_bytes;
  bool moves_arguments = false;  // And results.
  int64_t prefetch_bytes = 0;
  // Whether elementwise updates get tile loops too. Otherwise stream-updates cuts them, which
  // overlaps better, but only if fusion has not joined them to other work.
  bool tiles_updates = false;

  friend auto operator<=>(const Strategy&, const Strategy&) = default;
};

}  // namespace ferry
