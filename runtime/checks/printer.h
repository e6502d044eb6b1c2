#pragma once

#include <string>

#include "ferry/runtime/program/program.h"

namespace ferry {

// The allocations, and each step with its lane, uses and waits; then the host programs likewise.
std::string Print(const Program& program);

}  // namespace ferry
