// The custom calls that Ferry itself gives a meaning.
#pragma once

#include "absl/status/status.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// A placement or sharding annotation, whose value is that of its operand.
bool IsAnnotation(const Instruction& op);

// Fails with a located error unless `call` is an annotation, AllocateBuffer or HostExecute.
absl::Status CheckBuiltInCustomCall(const Instruction& call);

}  // namespace ferry
