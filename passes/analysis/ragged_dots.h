// How a ragged-dot can be cut into tiles.
#pragma once

#include <vector>

#include "ferry/ir/instruction.h"
#include "ferry/passes/analysis/splits.h"

namespace ferry {

// Along every dimension but that of the groups; those of the sum only `with_partial_sums`. A tile
// of the ragged dimension needs sizes of its own.
std::vector<Split> RaggedDotSplits(const Instruction& op, bool with_partial_sums);

}  // namespace ferry
