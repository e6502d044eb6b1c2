// Which custom calls have a meaning: Ferry's own, and those that an embedder implements.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// A placement or sharding annotation, whose value is that of its operand.
bool IsAnnotation(const Instruction& op);

// Without quotes and escapes. Empty if there is none.
std::string BackendConfig(const Instruction& call);

// Fails with a located error unless `call` is an annotation, AllocateBuffer or HostExecute.
absl::Status CheckBuiltInCustomCall(const Instruction& call);

// Lets the compiler accept `target` from now on. Thread-safe. Fails for one of Ferry's own.
absl::Status DeclareExternalCustomCall(std::string_view target);
bool IsExternalCustomCall(const Instruction& op);

}  // namespace ferry
