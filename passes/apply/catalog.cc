#include "ferry/passes/apply/apply_plan.h"
#include "ferry/passes/apply/replay_residuals.h"
#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> ApplyPasses() {
  return {
      {"apply-plan", "Carry out a plan: streaming, checkpoints, replays, tiles and homes",
       ApplyPlan},
      {"replay-residuals", "Recompute in a backward scan what the forward scan stacked",
       ReplayResiduals},
  };
}

}  // namespace ferry
