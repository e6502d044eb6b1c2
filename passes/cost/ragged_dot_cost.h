#pragma once

#include "ferry/ir/instruction.h"
#include "ferry/passes/options.h"

namespace ferry {

// The sizes are unknown, so this takes every row to be in a group, and the groups to be alike.
double RaggedDotSeconds(const Instruction& op, const CompileOptions& options);

}  // namespace ferry
