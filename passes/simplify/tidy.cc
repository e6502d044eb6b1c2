#include "ferry/passes/simplify/tidy.h"

#include "ferry/passes/simplify/cse.h"
#include "ferry/passes/simplify/dce.h"
#include "ferry/passes/simplify/fold_constants.h"
#include "ferry/passes/simplify/scan_in_place.h"
#include "ferry/passes/simplify/simplify_algebra.h"
#include "ferry/passes/simplify/simplify_loops.h"
#include "ferry/passes/simplify/simplify_tuples.h"
#include "ferry/support/status.h"

namespace ferry {

absl::Status Tidy(Module& module, std::initializer_list<absl::StatusOr<bool> (*)(Module&)> passes) {
  constexpr int kMaxTidyRounds = 8;
  bool changed = true;
  for (int round = 0; changed && round < kMaxTidyRounds; ++round) {
    changed = false;
    for (const auto pass : passes) {
      FERRY_ASSIGN_OR_RETURN(const bool changes, pass(module));
      module.Compact();
      changed |= changes;
    }
  }
  return absl::OkStatus();
}

absl::Status Tidy(Module& module) {
  return Tidy(module, {EliminateDeadCode, SimplifyTuples, SimplifyAlgebra, FoldConstants,
                       SimplifyLoops, EliminateCommonSubexpressions, ScanInPlace});
}

}  // namespace ferry
