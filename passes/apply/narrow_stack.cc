#include "ferry/passes/apply/narrow_stack.h"

#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/rewriting/loop_building.h"

namespace ferry {

Instruction* NarrowSource(const LayerStacks::Stack& stack) {
  const Instruction* convert = SkipReshapes(stack.layer);
  const bool widens = IsOnDevice(*convert, Opcode::kConvert) &&
                      convert->operand(0)->shape().byte_size() < convert->shape().byte_size();
  return widens ? convert->operand(0) : nullptr;
}

void NarrowStack(const LayerStacks& stacks, const LayerStacks::Stack& stack) {
  Instruction* source = NarrowSource(stack);
  const Shape& wide = stack.result->shape();
  LoopEditor editor(stacks.loop);
  Builder outside(stacks.loop->parent(), source);
  Builder inside(source);
  const int64_t slot =
      editor.AddSlot(Uninitialized(outside, wide.WithType(source->shape().type())));
  editor.SetNext(slot,
                 inside.DynamicUpdateSlice(editor.Current(slot),
                                           inside.Reshape(source, stack.layer->shape().dims()),
                                           StartsAlong(inside, wide, 0, stacks.index)));
  stacks.loop->parent()->Replace(stack.result, outside.Convert(editor.Final(slot), wide.type()));
}

}  // namespace ferry
