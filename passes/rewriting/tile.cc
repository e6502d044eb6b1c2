#include "ferry/passes/rewriting/tile.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/rewriting/loop_building.h"
#include "ferry/passes/rewriting/tile_emitter.h"

namespace ferry {
namespace {

// What each output is after the loop, by member. Null for the other members.
Instructions CollectInLoop(const TileRegion& region, TileEmitter& emitter, LoopEditor& editor) {
  Instructions collected;
  for (const TileRegion::Member& member : region.members()) {
    collected.push_back(nullptr);
    if (!member.is_output) continue;
    emitter.TileOf(member);  // First, so that no import mistakes the new slot for an invariant.
    const int64_t slot = editor.AddSlot(BeginOutput(member));
    editor.SetNext(slot, emitter.Collect(member, editor.Current(slot)));
    collected.back() = editor.Final(slot);
  }
  return collected;
}

void ReplaceOutputs(const TileRegion& region, const Instructions& collected) {
  for (size_t i = 0; i < collected.size(); ++i) {
    const TileRegion::Member& member = region.members()[i];
    if (member.is_output) member.instruction->ReplaceAllUsesWith(EndOutput(member, collected[i]));
  }
  for (const TileRegion::Member& member : region.members()) {
    member.instruction->parent()->RemoveIfDead(member.instruction);
  }
}

void SinkIntoGather(const Instruction& value, Instruction* gather) {
  Computation& computation = *gather->parent();
  Instructions parts;
  for (Instruction* operand : value.operands()) {
    if (operand->shape().rank() == 0) {
      parts.push_back(operand);
      continue;
    }
    parts.push_back(computation.AddClone(*gather, {operand, gather->operand(1)}));
    parts.back()->mutable_shape() = gather->shape().WithType(operand->shape().type());
  }
  Instruction* result = computation.AddClone(value, parts);
  result->mutable_shape() = gather->shape();
  computation.Replace(gather, result);
}

void SinkIntoSlice(Instruction* value, Instruction* slice) {
  const int64_t axis = *SlicedAxis(*slice);
  const int64_t length = slice->shape().dim(axis);
  const std::vector<Split> splits = SplitsOf(*value);
  const int64_t number = std::ranges::find(splits, axis, &Split::result_axis) - splits.begin();
  const TileRegion region = *TileRegion::Of({{value, number}});
  Builder b(slice);
  // Slices of arrays of one length clamp a start alike.
  Instruction* start = slice->Is(Opcode::kSlice)
                           ? b.Integer(slice->attrs<SliceAttrs>().starts[axis], ElementType::kS64)
                           : StartOperands(*slice)[axis];
  TileEmitter emitter(region, start, length, std::identity());
  for (int64_t i = 0; i < value->operand_count(); ++i) {
    const int64_t source_axis = splits[number].operand_axes[i];
    if (source_axis == kNoAxis) continue;
    Instruction* source = value->operand(i);
    Dims sizes = source->shape().dims();
    sizes[source_axis] = length;
    emitter.Provide(
        source, source_axis,
        b.DynamicSlice(source, StartsAlong(b, source->shape(), source_axis, start), sizes));
  }
  slice->parent()->Replace(slice, emitter.TileOf(region.members()[0]));
}

// Leaves the old slots unread, for dce.
void SinkIntoLoop(Instruction* value, Instruction* loop) {
  LoopEditor editor(loop);
  Instructions operands;
  for (Instruction* operand : value->operands()) operands.push_back(editor.Import(operand));
  Instruction* inner = loop->while_body()->AddClone(*value, operands);
  for (int64_t slot = 0; slot < loop->operand(0)->operand_count(); ++slot) {
    if (loop->operand(0)->operand(slot) != value) continue;
    for (Instruction* user : UsersInBody(*loop, slot)) {
      user->ReplaceOperand(loop->while_body()->root()->operand(slot), inner);
    }
  }
  Sink(inner);
}

}  // namespace

Instruction* Tile(const TileRegion& region, int64_t tile_units) {
  const auto origin = std::ranges::max(region.members(), {}, [](const TileRegion::Member& member) {
    return std::pair(IsHeavy(*member.instruction), member.instruction->shape().byte_size());
  });
  Builder outside(origin.instruction);
  const int64_t count = region.units() / tile_units;
  LoopEditor editor = LoopEditor::Counted(outside, count, "tile");
  MarkTileLoop(*editor.loop());
  Builder inside = editor.inside();
  const bool is_long = region.units() >= std::numeric_limits<int32_t>::max();
  Instruction* counter = editor.Current(0);
  if (is_long) counter = inside.Convert(counter, ElementType::kS64);
  TileEmitter emitter(region, Affine(inside, counter, tile_units, 0), tile_units,
                      [&](Instruction* outer) { return editor.Import(outer); });
  Instructions collected = CollectInLoop(region, emitter, editor);

  if (const int64_t left = region.units() % tile_units; left > 0) {
    TileEmitter last(region, outside.Integer(count * tile_units, counter->shape().type()), left,
                     std::identity());
    for (size_t i = 0; i < collected.size(); ++i) {
      if (collected[i] != nullptr) collected[i] = last.Collect(region.members()[i], collected[i]);
    }
  }
  ReplaceOutputs(region, collected);
  return editor.loop();
}

void Absorb(const TileRegion& region, const LayerStacks& stacks) {
  LoopEditor editor(stacks.loop);
  TileEmitter emitter(region, stacks.index, 1,
                      [&](Instruction* outer) { return editor.Import(outer); });
  for (const LayerStacks::Stack& stack : stacks.stacks)
    emitter.Provide(stack.result, 0, stack.layer);
  ReplaceOutputs(region, CollectInLoop(region, emitter, editor));
}

void Sink(Instruction* value) {
  for (Instruction* user : Instructions(value->users())) {
    if (!CanSink(*value, *user)) continue;
    if (Instruction* loop = LoopStartedBy(*user)) {
      SinkIntoLoop(value, loop);
    } else if (user->Is(Opcode::kGather)) {
      SinkIntoGather(*value, user);
    } else {
      SinkIntoSlice(value, user);
    }
  }
  value->parent()->RemoveIfDead(value);
}

}  // namespace ferry
