#include "ferry/passes/library/rewrite_convolutions.h"

#include "ferry/ir/convolution.h"
#include "ferry/passes/expand/convolution_algebra.h"
#include "ferry/passes/library/convolution_calls.h"
#include "ferry/passes/library/convolution_patches.h"
#include "ferry/passes/rewriting/rewrite_steps.h"

namespace ferry {
namespace {

// Each rule counts on those before it having nothing to do.
Instruction* Rewrite(const Instruction& convolution, const CompileOptions& options) {
  if (IsLibraryConvolution(convolution)) return nullptr;
  if (Instruction* result = NormalizeConvolution(convolution)) return result;
  if (Instruction* result = CropInput(convolution)) return result;
  if (Instruction* result = AsLibraryCall(convolution, options)) return result;
  if (Instruction* result = SplitPhases(convolution)) return result;
  return AsPatchProducts(convolution, options);
}

}  // namespace

absl::StatusOr<bool> RewriteConvolutions(Module& module, const CompileOptions& options) {
  const auto rewrite = [&](const Instruction& it) { return Rewrite(it, options); };
  bool changed = false;
  while (RewriteSteps(module, Opcode::kConvolution, rewrite)) changed = true;
  return changed;
}

}  // namespace ferry
