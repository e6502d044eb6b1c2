// HLO's arithmetic on integer and pred scalars, for loop counters and the offsets made from them.
// The reference interpreter uses it too.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "ferry/ir/attributes.h"

namespace ferry {

// Values are held sign-extended for signed types and zero-extended for the others.
int64_t WrapTo(ElementType type, int64_t value);

// Whether EvaluateIntegerOperation has it.
bool IsIntegerOperation(Opcode opcode);

// `operand_type` is that of the last operand. `comparison` matters only to compare.
int64_t EvaluateIntegerOperation(Opcode opcode, Comparison comparison, ElementType operand_type,
                                 ElementType result_type, absl::Span<const int64_t> operands);

// A dynamic slice's start, clamped to [0, highest].
int64_t ClampStart(ElementType type, int64_t start, int64_t highest);

}  // namespace ferry
