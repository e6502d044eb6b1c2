// The reference interpreter: each operation's definition, written plainly. It ignores placement,
// and shares no arithmetic with the code generator, so that each checks the other.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/ir/literal.h"
#include "ferry/ir/module.h"

namespace ferry {

// Arguments and results are leaves: those of each parameter in turn, and those of the root.
absl::StatusOr<std::vector<Literal>> Interpret(const Module& module,
                                               absl::Span<const Literal> arguments);

// One instruction, given the leaves of each operand in turn.
absl::StatusOr<std::vector<Literal>> Interpret(const Instruction& instruction,
                                               absl::Span<const Literal> operands);

}  // namespace ferry
