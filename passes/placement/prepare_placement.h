#pragma once

#include "absl/status/status.h"
#include "ferry/ir/module.h"

namespace ferry {

// Whether there is anything to place: host memory, an annotation or host compute.
bool MentionsHost(const Module& module);

// Brings a module into the form that the flow graph expects. Callees are unshared, no instruction
// claims host memory, and annotations and copies are of arrays. Annotations stand only in
// computations that run on the device: those on the results of a host call have moved to its
// caller. Fails on a malformed annotation, and on a MoveToDevice amid host compute.
absl::Status PrepareForPlacement(Module& module);

}  // namespace ferry
