#pragma once

#include "absl/functional/function_ref.h"
#include "ferry/ir/module.h"
#include "ferry/passes/analysis/queries.h"

namespace ferry {

// Replaces each step on the device that has `opcode` by what `rewrite` returns, unless that is
// null.
inline bool RewriteSteps(Module& module, Opcode opcode,
                         absl::FunctionRef<Instruction*(const Instruction&)> rewrite) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    for (Instruction* step : computation->PostOrder()) {
      if (!IsOnDevice(*step, opcode) || HasEmptyArray(*step)) continue;
      Instruction* replacement = rewrite(*step);
      if (replacement == nullptr) continue;
      computation->Replace(step, replacement);
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
