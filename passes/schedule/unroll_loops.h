#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Unrolls the counted loops that transfer data or slice their state by the counter, up to
// `unroll_limit` steps a computation. Every offset then becomes a constant, so that later passes
// can move single transfers across iterations and treat a stack as its separate layers.
// Runs after fusion: the copies share their kernels, and nothing merges a recomputation with the
// forward pass that it repeats.
absl::StatusOr<bool> UnrollLoops(Module& module, const CompileOptions& options);

// Whether, given a high enough limit, it would unroll any.
bool HasLoopsToUnroll(const Module& module);

}  // namespace ferry
