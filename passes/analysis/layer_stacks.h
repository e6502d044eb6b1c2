// Arrays that a flat loop writes or reads a layer at a time, as a scan does its outputs and inputs,
// and the work that can move into such a loop.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ir/module.h"

namespace ferry {

// Arrays of which each iteration writes one layer that no other does, all at the same index.
struct LayerStacks {
  struct Stack {
    Instruction* result = nullptr;  // The loop's get-tuple-element.
    Instruction* layer = nullptr;   // In the body, with a leading dimension of 1.
  };
  Instruction* loop = nullptr;
  Instruction* index = nullptr;  // In the body. Always within bounds.
  std::vector<Stack> stacks;
};

std::vector<LayerStacks> FindLayerStacks(Instruction& loop);

// What uses that slot in the loop's body, other than to hand it on as the same slot.
Instructions UsersInBody(const Instruction& loop, int64_t slot);

// The flat loop whose initial state `tuple` is, if any.
Instruction* LoopStartedBy(const Instruction& tuple);

// The only axis along which a slice, without strides, or a dynamic-slice takes less than all.
std::optional<int64_t> SlicedAxis(const Instruction& slice);

// Whether `value` is cheap arithmetic or rearrangement that `user` could take a part of by taking
// parts of its operands: as a slice, a gather, or a loop whose body only does so.
bool CanSink(const Instruction& value, const Instruction& user);

// Loops that the planner made for tiles. The mark is a frontend attribute.
bool IsTileLoop(const Instruction& loop);
void MarkTileLoop(Instruction& loop);

}  // namespace ferry
