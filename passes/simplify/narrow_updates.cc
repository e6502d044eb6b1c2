#include "ferry/passes/simplify/narrow_updates.h"

#include "ferry/passes/simplify/cse.h"
#include "ferry/passes/simplify/dce.h"
#include "ferry/passes/simplify/fold_constants.h"
#include "ferry/passes/simplify/simplify_algebra.h"
#include "ferry/passes/simplify/tidy.h"
#include "ferry/passes/simplify/updates/rewrites.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr int64_t kLeastCpuBytes = 2048;

// A smaller array is read and written whole in the time of the launch that narrowing may add.
int64_t LeastBytes(const Target& target) {
  if (target.kind == Target::Kind::kCpu || target.kind == Target::Kind::kSimt) {
    return kLeastCpuBytes;
  }
  return static_cast<int64_t>(target.hardware.launch_seconds * target.hardware.memory_rate / 2);
}

}  // namespace

absl::StatusOr<bool> NarrowUpdates(Module& module, const CompileOptions& options) {
  bool changed = false;
  // Each needs the forms that those before it leave.
  for (UpdateRewrite* rewrite : {ComputeIndexTables, ReplayMasks, FoldIndexTests, NarrowMasks,
                                 DeferZeroSums, UpdatePartsInPlace, NarrowMasks, DeferZeroSums}) {
    bool rewrote = false;
    const LoopsByBody loops = FindLoopsByBody(module);
    for (Computation* computation : module.ControlFlowComputations()) {
      UpdateScope scope(*computation, loops, LeastBytes(options.target));
      rewrite(scope);
      rewrote |= scope.changed();
    }
    if (!rewrote) continue;
    FERRY_RETURN_IF_ERROR(Tidy(module, {SimplifyAlgebra, FoldConstants,
                                        EliminateCommonSubexpressions, EliminateDeadCode}));
    changed = true;
  }
  return changed;
}

}  // namespace ferry
