#include "ferry/passes/attention/rewrite_attention.h"

#include "ferry/passes/attention/blocked_attention.h"
#include "ferry/passes/attention/mask_as_bias.h"
#include "ferry/passes/attention/notes.h"
#include "ferry/passes/cost/attention_cost.h"
#include "ferry/passes/rewriting/rewrite_steps.h"
#include "ferry/support/strings.h"

namespace ferry {

absl::StatusOr<bool> RewriteAttention(Module& module, const CompileOptions& options) {
  const auto rewrite = [&](const Instruction& op) -> Instruction* {
    const absl::Status library = CheckLibraryTakes(op, options);
    const std::string_view what = op.Is(Opcode::kAttention) ? "fused" : "its gradient is fused";
    if (library.ok()) {
      NoteAttention(op, Cat(what, options.target.uses_gpu_kernels() ? ", in cuDNN"
                                                                    : ", in the CPU's kernel"));
      const bool has_mask = op.attrs<AttentionAttrs>().has_mask;
      return has_mask && options.target.uses_gpu_kernels() ? TurnMaskIntoBias(op) : nullptr;
    }
    NoteAttention(op, Cat(what, ", in blocks, because ", library.message()));
    return ExpandIntoBlocks(op, options.target);
  };
  const bool forward = RewriteSteps(module, Opcode::kAttention, rewrite);
  return RewriteSteps(module, Opcode::kAttentionGradient, rewrite) || forward;
}

}  // namespace ferry
