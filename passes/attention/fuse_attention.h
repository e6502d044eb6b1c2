#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Turns softmax(scale Q K' + bias, masked) V and its gradient into the attention operations,
// wherever no matrix of scores is then left. Notes the near misses. The fused form rounds
// differently, so neither sizes nor limits may decide whether it is used. Runs on flat, simplified
// loops, before residuals are replayed. Also drops a bias's gradient that nothing reads.
absl::StatusOr<bool> FuseAttention(Module& module, const CompileOptions& options);

}  // namespace ferry
