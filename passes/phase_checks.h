// What each phase of the pipeline promises to those after it. An error is located, and says what
// was found and which pass should have dealt with it.
#pragma once

#include "absl/status/status.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Calls are inlined, except those of host compute. Loops and branches take and give flat tuples,
// and each of their computations has one caller.
absl::Status CheckNormalized(const Module& module, const CompileOptions& options);

// Memory spaces agree, no annotation is left, host compute is in calls, and arrays are row-major.
absl::Status CheckPlaced(const Module& module, const CompileOptions& options);

// Nothing is left of the operations and types that no emitter or library has.
absl::Status CheckExpanded(const Module& module, const CompileOptions& options);

// Each argument and result that the options' plan sends to the host is there.
absl::Status CheckPlanned(const Module& module, const CompileOptions& options);

// Each instruction is a step or a view, and an emitter can run each fusion as one kernel.
absl::Status CheckFused(const Module& module, const CompileOptions& options);

// Each computation has an order, in which every start has one done. Lowering finds out whether
// the updates in place are safe, since it has the buffers at hand.
absl::Status CheckScheduled(const Module& module, const CompileOptions& options);

}  // namespace ferry
