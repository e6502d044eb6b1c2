// Loops that stack a value in each iteration, and the later loops that read it back.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/ir/module.h"

namespace ferry {

// An array that one loop fills, a layer an iteration, and that only slices in another loop read.
struct ResidualStack {
  int64_t forward_slot = 0;
  int64_t backward_slot = 0;
  Instruction* update = nullptr;  // The dynamic-update-slice in the forward body.
  Instructions reads;             // The dynamic-slices in the backward body.
};

// Two flat loops of one computation, and the stacks on the device that they walk in step.
struct ScanPair {
  Instruction* forward = nullptr;
  Instruction* backward = nullptr;
  int64_t layer_count = 0;
  Instruction* written_layer = nullptr;  // In the forward body.
  bool writes_downwards = false;         // Whether the first iteration writes the last layer.
  Instruction* read_layer = nullptr;     // In the backward body. Always within bounds.
  std::vector<ResidualStack> stacks;
};

// Tile loops are left out, and so are those within a host call, which take no device memory.
std::vector<ScanPair> FindScanPairs(const Module& module);

// The slots of the forward loop from which any run of its iterations can fill its layers again.
// Unset unless the backward loop reads each layer once, last first, and both may run in parts.
std::optional<Dims> CheckpointedSlots(const ScanPair& pair);

// Instructions of the forward body, operands first.
struct ResidualCut {
  Instructions saved;
  Instructions replayed;  // Including constants, and reads of counters and invariant slots.
};

// The value of which the stack holds one for each iteration.
Instruction* StackedValue(const ResidualStack& stack);

bool CanBeSaved(const Instruction& value);
bool CanBeReplayed(const Instruction& value, const Instruction& loop);

// The cut that saves those values. Unset if they do not suffice, or cannot be stacked.
std::optional<ResidualCut> CutAt(const ScanPair& pair, const Instructions& saved);

}  // namespace ferry
