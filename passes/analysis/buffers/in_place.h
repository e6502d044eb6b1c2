// Which operand buffers a step's results must, or may, take over. A step here is a fusion, a
// library call or a lone instruction that becomes a kernel; `output` numbers the result's leaves.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"

namespace ferry {

// The operand that `output` updates in place, so that the two must be one buffer: the target of a
// dynamic-update-slice or scatter, the arrays of a sort, the right-hand side of a solve.
std::optional<int64_t> UpdatedOperand(const Instruction& step, int64_t output);

// Whether the step is still right if `output` is written to exactly the bytes of `operand`.
bool MayOverwriteOperand(const Instruction& step, int64_t output, int64_t operand);

}  // namespace ferry
