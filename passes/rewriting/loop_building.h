// Making flat, counted loops, and adding to their state.
#pragma once

#include <cstdint>

#include "ferry/ir/builder.h"

namespace ferry {

// `factor * x + offset`, for an integer scalar.
Instruction* Affine(Builder& b, Instruction* x, int64_t factor, int64_t offset);

// The starts of a box in `array` that lies at `start` along `axis`, and at zero along the others.
Instructions StartsAlong(Builder& b, const Shape& array, int64_t axis, Instruction* start);

// An AllocateBuffer: an array whose elements must be written before they are read.
Instruction* Uninitialized(Builder& b, const Shape& shape);

// Edits a flat loop.
class LoopEditor {
 public:
  explicit LoopEditor(Instruction* loop) : loop_(loop) {}
  // A new loop that does nothing but count its iterations, in slot 0.
  static LoopEditor Counted(Builder& b, int64_t trip_count, std::string_view name);

  Instruction* loop() const { return loop_; }
  Builder inside() const { return {loop_->while_body(), loop_}; }

  // `outer`, of the loop's own computation, as the body sees it.
  Instruction* Import(Instruction* outer);

  // A new slot, which is invariant until SetNext.
  int64_t AddSlot(Instruction* initial);
  Instruction* Current(int64_t slot) const;  // As the body reads it.
  void SetNext(int64_t slot, Instruction* next);
  Instruction* Final(int64_t slot) const;  // After the loop.

 private:
  Instruction* loop_;
};

}  // namespace ferry
