#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// A transfer cannot transpose, and the CPU would have to rewrite a whole array to do it. So a
// layout-changing copy, a transpose or a permuting bitcast on a host path moves to the device:
// past tuples, calls and loops to just after each MoveToDevice, at slice size where a slice comes
// first. One that cannot go that way swaps with a MoveToHost just before it. Also, a loop that puts
// MoveToDevice of a slot back into that slot hands on the host value instead.
//
// Runs between convert-placement and host-offloader. Returns whether the module has anything to
// place.
absl::StatusOr<bool> LegalizeHostCopies(Module& module);

}  // namespace ferry
