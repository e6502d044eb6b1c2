// For an embedder that runs a pipeline of its own, without a Compiler: finds the price and budgets
// with which its passes fit the limits, by compiling copies of the module. It moves no argument and
// tiles nothing. 0.1 offered it, and nothing in Ferry calls it: see api/search/planner.h.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/api/search/limits.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/runtime/program/footprint.h"

namespace ferry {

// Runs the pipeline on the module, and gives its thunks. Kernels need not be compiled.
using TrialCompiler = absl::FunctionRef<absl::StatusOr<Program>(Module&, const CompileOptions&)>;

// Resource exhausted if no plan fits, with the smallest limit that does and the buffers to blame.
absl::StatusOr<CompileOptions> SearchPlan(const Module& module, const CompileOptions& options,
                                          TrialCompiler compile);

}  // namespace ferry
