// What a computation will need once it is fused, judged before that. Loops count once, so the time
// that this takes follows their bodies and not their lengths.
#pragma once

#include <cstdint>

#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Whether it is an operation that fusion leaves as a step of its own, with its operands in memory.
bool RunsAlone(const Instruction& instruction);

// Whether a step will have to write the value to memory, however the rest is fused.
bool IsStored(const Instruction& value);

// Whether it is also likely to be: several kernels may need it, and it is not cheap to repeat.
bool MayBeStored(const Instruction& value);

// The device memory of the largest step, with its operands. What a loop's body or the entry only
// slices, updates or hands on is not counted.
int64_t WorkingSetBytes(const Computation& computation);

// One run, with the loops in it.
double UnfusedSeconds(const Computation& computation, const CompileOptions& options);

}  // namespace ferry
