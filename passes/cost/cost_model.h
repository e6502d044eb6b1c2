// How long one operation takes: a fixed cost, plus the longer of its bytes and its arithmetic.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"
#include "ferry/passes/analysis/engines.h"
#include "ferry/passes/options.h"

namespace ferry {

// With nothing else running. Not for control flow, whose cost is that of its computations.
double EstimateSeconds(const Instruction& instruction, const CompileOptions& options);

// Operations a second, in a matrix product of factors of `type`.
double MatrixRate(ElementType type, Precision precision, const CompileOptions& options);

// For that many simple instructions within a kernel, as analysis/kernels/work.h counts them.
double ArithmeticSeconds(double instructions, const Hardware& hardware);

// The bytes of a host call's device operands and device results, which the runtime stages.
struct StagedBytes {
  int64_t to_host = 0;
  int64_t to_device = 0;
};
StagedBytes StagedBy(const Instruction& host_call);

}  // namespace ferry
