#include "ferry/passes/collectives/form_reduce_scatter.h"
#include "ferry/passes/expand/convolution_algebra.h"
#include "ferry/passes/expand/drop_token_operands.h"
#include "ferry/passes/expand/expand_batch_norm.h"
#include "ferry/passes/expand/expand_collectives.h"
#include "ferry/passes/expand/expand_complex.h"
#include "ferry/passes/expand/expand_map.h"
#include "ferry/passes/expand/expand_packed.h"
#include "ferry/passes/expand/expand_rng.h"
#include "ferry/passes/expand/expand_scans.h"
#include "ferry/passes/expand/expand_select_and_scatter.h"
#include "ferry/passes/expand/expand_stateful_rng.h"
#include "ferry/passes/expand/expand_topk.h"
#include "ferry/passes/expand/flatten_scalar_computations.h"
#include "ferry/passes/expand/fold_empty_arrays.h"
#include "ferry/passes/expand/reject_unsupported.h"
#include "ferry/passes/pass.h"

namespace ferry {

// In an order in which each needs to run only once.
std::vector<Pass> ExpandPasses() {
  return {
      {"reject-unsupported", "Refuse unknown custom calls and unpartitioned modules",
       RejectUnsupported},
      {"expand-stateful-rng", "Give rng a counter that the process keeps", ExpandStatefulRng},
      {"form-reduce-scatter", "Scatter a sum of which each device keeps a part", FormReduceScatter},
      {"expand-collectives", "Give collectives their libraries' form, or their value on one device",
       ExpandCollectives},
      {"drop-token-operands", "Remove the dependencies that tokens carry", DropTokenOperands},
      {"fold-empty-arrays", "Remove computation on arrays without elements", FoldEmptyArrays},
      {"flatten-scalar-computations", "Make reducers and comparators straight-line code",
       FlattenScalarComputations},
      {"expand-batch-norm", "Turn batch normalisation into reductions and arithmetic",
       ExpandBatchNorm},
      {"expand-map", "Turn map into elementwise operations", ExpandMap},
      {"expand-topk", "Turn topk into sorts", ExpandTopK},
      {"expand-rng", "Turn rng-bit-generator into integer arithmetic", ExpandRng},
      {"expand-scans", "Turn long cumulative windows into blocked scans", ExpandScans},
      {"expand-select-and-scatter", "Turn select-and-scatter into reduce-window and scatter",
       ExpandSelectAndScatter},
      {"normalize-convolutions", "Bring convolutions into the forms that have index maps",
       NormalizeConvolutions},
      {"expand-complex", "Do complex arithmetic on real and imaginary parts", ExpandComplex},
      {"expand-packed", "Turn arrays of 4-bit integers into their bytes", ExpandPacked},
  };
}

}  // namespace ferry
