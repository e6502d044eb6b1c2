// The integers that the launching thread can work out without asking the device: those that follow
// from constants and from the iteration numbers of the loops around them.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/passes/analysis/buffers/dataflow.h"
#include "ferry/runtime/program/scalar_expr.h"

namespace ferry {

class LauncherScalars {
 public:
  // `parameters` has an entry for each parameter leaf, or none. Null stands for unknown.
  LauncherScalars(const Dataflow& flow, const std::vector<ScalarExprPtr>& parameters);

  ScalarExprPtr Find(const ByteView& view) const;  // Null if only the device knows.

  // The leaves of a loop's state, as its body and condition see them.
  std::vector<ScalarExprPtr> LoopState(const FlowStep& loop, int32_t loop_number) const;

 private:
  void Derive(const FlowStep& step);

  const Dataflow& flow_;
  std::vector<ScalarExprPtr> exprs_;  // By value.
  std::vector<int32_t> sizes_;        // Of each of those trees.
};

}  // namespace ferry
