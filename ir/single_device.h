// Ferry runs a module on one device: replica 0 of partition 0.
#pragma once

#include "absl/status/status.h"
#include "ferry/ir/module.h"

namespace ferry {

// Fails with a located error if the header or a collective asks for more.
absl::Status CheckSingleDevice(const Module& module);
absl::Status CheckSingleDevice(const Instruction& collective);

// On one device, a collective's result is either its operands or zero.
bool PassesOperandsOn(const Instruction& collective);

}  // namespace ferry
