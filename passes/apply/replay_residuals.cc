#include "ferry/passes/apply/replay_residuals.h"

#include "ferry/passes/planning/residual_cut.h"
#include "ferry/passes/rewriting/replay.h"
#include "ferry/passes/simplify/dce.h"
#include "ferry/support/status.h"

namespace ferry {

absl::StatusOr<bool> ReplayResiduals(Module& module, const CompileOptions& options) {
  if (!options.memory_price) return false;
  bool changed = false;
  for (const ScanPair& pair : FindScanPairs(module)) {
    const ResidualCut cut = ChooseResidualCut(pair, options);
    if (cut.replayed.empty()) continue;
    ReplayCut(pair, cut);
    changed = true;
  }
  // The stacks that nothing reads any more.
  if (changed) FERRY_RETURN_IF_ERROR(EliminateDeadCode(module).status());
  return changed;
}

}  // namespace ferry
