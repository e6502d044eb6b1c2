// Which values of a forward scan's body to stack, and which to compute again from those.
//
// The backward body needs the residuals. A needed value is either saved, which costs memory traffic
// and the price of its bytes, or replayed, which costs its arithmetic and makes its operands
// needed. The cheapest such choice is a minimum cut.
#pragma once

#include "ferry/passes/analysis/scan_pairs.h"
#include "ferry/passes/options.h"

namespace ferry {

// The options have a `memory_price`.
ResidualCut ChooseResidualCut(const ScanPair& pair, const CompileOptions& options);

// Saves no value of more than `largest_bytes` that it can replay.
ResidualCut ChooseResidualCut(const ScanPair& pair, const CompileOptions& options,
                              int64_t largest_bytes);

}  // namespace ferry
