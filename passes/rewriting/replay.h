// Recomputing values of a forward scan's body in the body of its backward scan.
#pragma once

#include "ferry/passes/analysis/scan_pairs.h"

namespace ferry {

// Has the forward loop stack what `cut` saves, and the backward body compute the residuals from
// that. Leaves the stacks that nothing reads any more for dce.
void ReplayCut(const ScanPair& pair, const ResidualCut& cut);

// Makes values of the forward body known in the backward body, as `cut` says.
Instructions CarryBack(const ScanPair& pair, const ResidualCut& cut, InstructionSpan values);

}  // namespace ferry
