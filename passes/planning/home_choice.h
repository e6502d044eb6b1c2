// Which lineages live on the host.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/passes/analysis/buffers/lineages.h"
#include "ferry/passes/planning/strategy.h"

namespace ferry {

// Fills the room that the largest step and the strategy leave with the lineages that would cost the
// most traffic for their size, and returns the others, as far as the host has room for them. For
// `pair_homes`, see CompileOptions.
std::vector<const Lineage*> ChooseHomes(const Module& module, const std::vector<Lineage>& lineages,
                                        const Strategy& strategy, int64_t host_room,
                                        bool pair_homes = false);

}  // namespace ferry
