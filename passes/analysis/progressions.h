// Indices that move by the same step in every iteration, so that a loop of any length is checked at
// its two ends.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "ferry/ir/module.h"

namespace ferry {

struct Progression {
  int64_t first = 0;
  int64_t last = 0;
};

// Of an integer scalar in `loop`'s body, over `count` iterations, of which there is at least one.
// Unset unless it is known to be linear in the iteration, and never to wrap.
std::optional<Progression> ProgressionOf(const Instruction& index, const Instruction& loop,
                                         int64_t count);

// Whether `holds(iteration, index)` is true in each of `count` iterations. It must be made of
// linear equalities and bounds, joined by "and". Other indices than progressions are visited one
// iteration at a time, and so only in loops of up to kMostVisitedIterations.
inline constexpr int64_t kMostVisitedIterations = int64_t{1} << 20;
bool HoldsInEveryIteration(const Instruction& index, const Instruction& loop, int64_t count,
                           absl::FunctionRef<bool(int64_t, int64_t)> holds);

}  // namespace ferry
