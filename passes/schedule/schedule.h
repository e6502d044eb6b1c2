#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Orders each computation for little device memory and few copies, as if transfers took no time.
// It keeps to the program's order, except that
//   - a step that needs no more memory than it frees runs as soon as it can, which is what moves a
//     piece of an optimizer's update up to the gradient that it consumes;
//   - loads and fills run just before their first user;
//   - readers of an array run before a step that could overwrite it in place.
// Barriers have then done their work and are removed.
absl::StatusOr<bool> Schedule(Module& module);

// Under a plan that streams, it departs further from the program's order, in which all weights are
// cast first and all updated last:
//   - casts of arguments run just before their first user too;
//   - an array's last few readers share the credit for freeing it, which moves a weight's gradient
//     up to the activations that it consumes;
//   - a store runs before all else.
absl::StatusOr<bool> ScheduleForPlan(Module& module, const CompileOptions& options);

}  // namespace ferry
