// The rewrites of narrow-updates, each of one computation.
#pragma once

#include "ferry/passes/simplify/updates/scope.h"

namespace ferry {

using UpdateRewrite = void(UpdateScope& scope);

// loop_indices.cc. These show later rewrites, and the launching thread, what an index is.
UpdateRewrite ComputeIndexTables;  // An element of an iota, as a scan over `arange` reads it.
UpdateRewrite ReplayMasks;         // A backward scan makes a mask anew, from its index.
UpdateRewrite FoldIndexTests;      // Comparisons that come out the same in every iteration.

// masks.cc. Selections and sums that leave all but a window as it is, and sums of such a window.
UpdateRewrite NarrowMasks;

// zero_sums.cc. Adding zeros to the rest of a loop's array turns its -0 into +0, and adding 0 * inf
// makes NaNs. The loop notes when that happened, and applies it to what it reads and, once, to its
// result.
UpdateRewrite DeferZeroSums;

// parts.cc. Parts that are updated and then concatenated, or written back, where they were.
UpdateRewrite UpdatePartsInPlace;

}  // namespace ferry
