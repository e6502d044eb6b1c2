#pragma once

#include <cstdint>

#include "ferry/passes/analysis/scan_pairs.h"

namespace ferry {

// Makes both loops of the pair nests of segments of `segment` iterations. The forward nest stacks
// only the state before each segment. The backward nest runs each segment forward again, with short
// stacks, and then backward. Iterations that are left over keep their stacks. The outer loops are a
// scan pair in turn, and so are the inner ones. The pair has CheckpointedSlots.
void Checkpoint(const ScanPair& pair, int64_t segment);

}  // namespace ferry
