// Arguments for running a module that comes without any.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/api/arrays/array_source.h"
#include "ferry/ir/literal.h"
#include "ferry/ir/module.h"

namespace ferry {

// Leaves for each parameter in turn, which depend only on the module and the seed. They are chosen
// to keep deep programs finite: integers lie in [0, 8), and floats in [-1, 1], scaled in a matrix
// by 1 / sqrt(rows). What feeds a root or a logarithm is positive, and what feeds a factorization
// or a triangular solve has a heavy diagonal. Fails if they would not fit in memory.
absl::StatusOr<std::vector<Literal>> RandomArguments(const Module& module, uint64_t seed);
// The same, each made when it is read.
std::vector<ArraySource> RandomSources(const Module& module, uint64_t seed);

}  // namespace ferry
