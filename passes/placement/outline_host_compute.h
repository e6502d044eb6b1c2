#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Turns each connected region of host compute (marked instructions and calls, and asynchronous
// host calls) into one synchronous HostExecute custom call. Its operands are arrays and its result
// is an array or a flat tuple, each in either space. Its callee is an ordinary program, with no
// spaces, marks or annotations, and holds its own constants. A host reshape stays a view.
//
// Runs after host-offloader. Returns whether there was any host compute.
absl::StatusOr<bool> OutlineHostCompute(Module& module);

}  // namespace ferry
