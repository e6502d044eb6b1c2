#include "ferry/passes/library/rewrite_convolutions.h"
#include "ferry/passes/library/rewrite_dots.h"
#include "ferry/passes/library/rewrite_ffts.h"
#include "ferry/passes/library/rewrite_lapack_calls.h"
#include "ferry/passes/library/rewrite_quantized_dots.h"
#include "ferry/passes/library/rewrite_ragged_dots.h"
#include "ferry/passes/library/rewrite_solvers.h"
#include "ferry/passes/pass.h"

namespace ferry {

// In the order in which the pipeline runs them. Several make dots, so rewrite-dots comes last.
std::vector<Pass> LibraryPasses() {
  return {
      {"rewrite-convolutions", "Turn convolutions into library calls, or patches and dots",
       RewriteConvolutions},
      {"rewrite-ffts", "Express FFTs through forward complex ones", RewriteFfts},
      {"rewrite-solvers", "Prepare solves and factorisations for LAPACK", RewriteSolvers},
      {"rewrite-lapack-calls", "Make the matrices of LAPACK calls column-major",
       RewriteLapackCalls},
      {"rewrite-quantized-dots", "Widen a dot's quantised operand in registers or in tiles",
       RewriteQuantizedDots},
      {"rewrite-ragged-dots", "Prepare grouped products for a BLAS", RewriteRaggedDots},
      {"rewrite-dots", "Turn dots and the views around them into BLAS calls", RewriteDots},
  };
}

}  // namespace ferry
