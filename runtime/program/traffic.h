#pragma once

#include <cstdint>
#include <optional>

#include "ferry/runtime/program/program.h"

namespace ferry {

// A measure of a run's length: the bytes that its steps touch, and a few more for each step. Unset
// if the program has a loop, a branch, a host call or a custom call.
std::optional<int64_t> TrafficOf(const Program& program);

}  // namespace ferry
