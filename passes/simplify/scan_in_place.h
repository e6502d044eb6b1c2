#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Where a flat loop reads each part of one array and writes the same part of another that will take
// its buffer, as a scan does with a donated cache, makes the two one array. A part that is only
// partly changed is then written only there.
absl::StatusOr<bool> ScanInPlace(Module& module);

}  // namespace ferry
