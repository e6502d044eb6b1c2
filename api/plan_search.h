// Finds the options with which a module fits its memory limits in the least predicted time.
//
// The passes plan with live bytes, but a limit is on the footprint, which scratch memory and
// fragmentation add to. And what a scan's replay gains shows only after fusion and scheduling. So
// the search compiles copies of the module, up to thunks, and looks.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/runtime/execution/footprint.h"

namespace ferry {

// The options' limits. Without one for the device, the target's memory is the limit.
MemoryLimits LimitsOf(const CompileOptions& options);

// Runs the pipeline on the module, and gives its thunks. Kernels need not be compiled.
using TrialCompiler = absl::FunctionRef<absl::StatusOr<Program>(Module&, const CompileOptions&)>;

// Resource exhausted if no plan fits, with the smallest limit that does and the buffers to blame.
absl::StatusOr<CompileOptions> SearchPlan(const Module& module, const CompileOptions& options,
                                          TrialCompiler compile);

}  // namespace ferry
