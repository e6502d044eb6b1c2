// Bounds on input, far above real use. Within them sizes cannot overflow, and recursion on tuples
// or on calls is safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ferry/ir/shape.h"

namespace ferry {

inline constexpr int64_t kMaxRank = 64;
inline constexpr int64_t kMaxTupleDepth = 64;
inline constexpr int64_t kMaxCallDepth = 256;
inline constexpr int64_t kMaxParameters = int64_t{1} << 20;
inline constexpr int64_t kMaxReplicas = int64_t{1} << 16;

// Of one value. Dimensions of size 0 count as 1, so that strides are bounded too.
inline constexpr int64_t kMaxBytes = int64_t{1} << 48;

// Of a computation with each call replaced by its callee, which can be exponential in its text.
// An instruction takes about a kilobyte, so this many still fit in memory.
inline constexpr int64_t kMaxInlinedInstructions = 5'000'000;

// What is wrong with `shape`, if it has a negative dimension or exceeds a limit.
std::optional<std::string> FindShapeFault(const Shape& shape);

}  // namespace ferry
