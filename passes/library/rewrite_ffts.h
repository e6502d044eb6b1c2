#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Expresses every fft through the one kind that libraries run here: forward and complex, with no
// length of 1. The conjugations, scaling and slices around it fuse with their neighbours.
absl::StatusOr<bool> RewriteFfts(Module& module);

}  // namespace ferry
