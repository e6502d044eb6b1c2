// Which scans are too long to keep a residual for each iteration.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/passes/planning/residual_cut.h"
#include "ferry/passes/planning/strategy.h"

namespace ferry {

// What the strategy has the pair stack. Without a price, what it stacks already.
ResidualCut CutFor(const ScanPair& pair, const Strategy& strategy, CompileOptions options);

struct CheckpointChoice {
  int64_t segment = 1;
  int64_t stacked_bytes = 0;  // Without checkpoints.
};

// Unset if the stacks fit in `room`, if they are better off within `host_room`, or if checkpoints
// would save little.
std::optional<CheckpointChoice> ChooseCheckpoints(const ScanPair& pair, const Strategy& strategy,
                                                  int64_t room, int64_t host_room,
                                                  const CompileOptions& options);

}  // namespace ferry
