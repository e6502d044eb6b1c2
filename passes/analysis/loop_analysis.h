// What is known at compile time about while loops with tuple state.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/module.h"

namespace ferry {

// A pred counts as an integer, here and below.
bool IsIntegerScalar(const Shape& shape);

// An integer slot of the loop state that holds `start + step * iteration`, wrapped to its type. An
// invariant one has a step of zero.
struct LoopCounter {
  int64_t slot = 0;
  const Instruction* start = nullptr;  // In the loop's own computation.
  int64_t step = 0;
};

// The slot of `loop`'s state that `value`, in its body or condition, reads directly.
std::optional<int64_t> StateSlot(const Instruction& value);

// Whether the body hands `slot` on unchanged.
bool IsInvariantSlot(const Instruction& loop, int64_t slot);

std::optional<LoopCounter> CounterInSlot(const Instruction& loop, int64_t slot);

// The number of iterations, if the condition compares a counter with a constant.
std::optional<int64_t> TripCount(const Instruction& loop);

// The value of an integer scalar that follows from constants alone.
std::optional<int64_t> ConstantInteger(const Instruction& value);

// The value that an integer scalar of `loop`'s body has in the given iteration, if it follows from
// constants and that loop's counters.
std::optional<int64_t> IntegerInIteration(const Instruction& value, const Instruction& loop,
                                          int64_t iteration);

// Whether the loop overwrites all of the array in `slot`, a slice an iteration, and reads none of
// it. Its initial contents then do not matter.
bool OverwritesSlot(const Instruction& loop, int64_t slot);

// How many buffers each transfer in the loop's body takes in turn. With more than one, transfers
// overlap the iterations before and after their own. Kept as a frontend attribute.
int32_t RingSize(const Instruction& loop);
void SetRingSize(Instruction& loop, int32_t size);

}  // namespace ferry
