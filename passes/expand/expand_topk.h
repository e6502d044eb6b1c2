#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Turns a topk into sorts and slices. A long row is first thinned out by sorting it in pieces.
absl::StatusOr<bool> ExpandTopK(Module& module);

}  // namespace ferry
