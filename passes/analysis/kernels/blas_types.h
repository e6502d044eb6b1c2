// The types in which a BLAS computes a product of an instruction's first two operands.
#pragma once

#include <cstdint>
#include <limits>

#include "ferry/ir/instruction.h"
#include "ferry/passes/target.h"

namespace ferry {

// A BLAS takes sizes as 32-bit integers.
inline constexpr int64_t kMaxBlasInteger = std::numeric_limits<int32_t>::max();

// The least of f32, f64, c64 and c128 that is as wide as the factors and the result.
ElementType BlasSumType(const Instruction& product);

// 16-bit factors are multiplied as they are. bf16 holds every 8-bit float.
ElementType BlasFactorType(const Instruction& product);

// Converts the factors to f32 if they would be bf16, and the target's BLAS has no such product.
// Returns whether it did.
bool WidenMissingFactorType(Instruction& product, const Target& target);

}  // namespace ferry
