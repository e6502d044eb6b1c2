#pragma once

#include "absl/types/span.h"
#include "ferry/passes/analysis/buffers/lineages.h"

namespace ferry {

// Moves these lineages to the host, arguments and results included. Their slices become loads and
// their updates stores, the CPU does their sparse gathers and scatters, and all other users and
// producers get a copy of the whole.
void Park(Module& module, absl::Span<const Lineage* const> lineages);

}  // namespace ferry
