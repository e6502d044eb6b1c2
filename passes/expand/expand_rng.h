#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Turns an rng-bit-generator into integer arithmetic that gives the same bits as XLA does.
absl::StatusOr<bool> ExpandRng(Module& module);

}  // namespace ferry
