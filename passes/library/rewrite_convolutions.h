#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Turns a convolution into a gather of its patches and a dot, in a loop if the patches exceed
// `options.chunk_bytes`. Integer convolutions, and those with one output feature a group, stay for
// the loop emitter. Runs before rewrite-dots.
absl::StatusOr<bool> RewriteConvolutions(Module& module, const CompileOptions& options);

}  // namespace ferry
