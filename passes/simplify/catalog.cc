#include "ferry/passes/pass.h"
#include "ferry/passes/simplify/cse.h"
#include "ferry/passes/simplify/dce.h"
#include "ferry/passes/simplify/flatten_state.h"
#include "ferry/passes/simplify/fold_constants.h"
#include "ferry/passes/simplify/inline_calls.h"
#include "ferry/passes/simplify/narrow_updates.h"
#include "ferry/passes/simplify/scan_in_place.h"
#include "ferry/passes/simplify/simplify_algebra.h"
#include "ferry/passes/simplify/simplify_loops.h"
#include "ferry/passes/simplify/simplify_tuples.h"
#include "ferry/passes/simplify/sink_dequantization.h"

namespace ferry {

std::vector<Pass> SimplifyPasses() {
  return {
      {"inline-calls", "Inline calls, fusions and asynchronous pairs", InlineCalls},
      {"flatten-state", "Give loops and conditionals flat tuples", FlattenState},
      {"simplify-tuples", "Read tuple elements from where they were put in", SimplifyTuples},
      {"dce", "Remove unused instructions, loop slots and computations", EliminateDeadCode},
      {"cse", "Merge instructions that compute the same value", EliminateCommonSubexpressions},
      {"fold-constants", "Evaluate operations on constants", FoldConstants},
      {"simplify-algebra", "Apply identities that keep every value", SimplifyAlgebra},
      {"simplify-loops", "Inline trivial loops and sink cheap invariants", SimplifyLoops},
      {"sink-dequantization", "Widen quantised arrays where they are used", SinkDequantization},
      {"scan-in-place", "Update an array that passes through a scan where it is", ScanInPlace},
      {"narrow-updates", "Write only the window in which an array changes", NarrowUpdates},
  };
}

}  // namespace ferry
