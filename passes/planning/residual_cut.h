// Which values of a forward scan's body to stack, and which to compute again from those.
//
// The backward body needs the residuals. A needed value is either saved, which costs memory traffic
// and the price of its bytes, or replayed, which costs its arithmetic and makes its operands
// needed. The cheapest such choice is a minimum cut.
#pragma once

#include "ferry/passes/options.h"
#include "ferry/passes/planning/scan_pairs.h"

namespace ferry {

// Instructions of the forward body, operands first.
struct ResidualCut {
  Instructions saved;
  Instructions replayed;  // Including constants, and reads of counters and invariant slots.
};

// The value of which the stack holds one for each iteration.
Instruction* StackedValue(const ResidualStack& stack);

// The options have a `memory_price`.
ResidualCut ChooseResidualCut(const ScanPair& pair, const CompileOptions& options);

// Saves no value of more than `largest_bytes` that it can replay.
ResidualCut ChooseResidualCut(const ScanPair& pair, const CompileOptions& options,
                              int64_t largest_bytes);

// The cut that saves those values. Unset if they do not suffice, or cannot be stacked.
std::optional<ResidualCut> CutAt(const ScanPair& pair, const Instructions& saved);

}  // namespace ferry
