// The planner's choices as entries of a plan, each with a line that says what it does and why.
#pragma once

#include "ferry/passes/analysis/buffers/lineages.h"
#include "ferry/passes/planning/checkpoint_choice.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/passes/planning/tile_choice.h"

namespace ferry {

Plan::Absorption RecordSinking(const Instruction& value);
Plan::Absorption RecordNarrowing(const LayerStacks::Stack& stack, ElementType type);
Plan::Absorption RecordAbsorption(const TileRegion& region, const LayerStacks& stacks);
Plan::Checkpoint RecordCheckpoint(const ScanPair& pair, const CheckpointChoice& choice);
Plan::Replay RecordReplay(const ScanPair& pair, const ResidualCut& cut);
Plan::Tiling RecordTiling(const TileChoice& choice);
Plan::Home RecordHome(const Lineage& lineage, int64_t number, const Module& module);

}  // namespace ferry
