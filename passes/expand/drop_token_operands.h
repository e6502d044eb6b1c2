#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Order comes from buffers alone, so a token carries nothing. Replaces add-dependency by its value
// and drops the operands of after-all. Tokens stay in tuples, as values of no bytes.
absl::StatusOr<bool> DropTokenOperands(Module& module);

}  // namespace ferry
