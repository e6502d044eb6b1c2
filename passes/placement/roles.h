// What each instruction means to placement.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ir/module.h"

namespace ferry {

enum class Role : uint8_t {
  kToHost,
  kToDevice,
  kPlumbing,     // Hands buffers on untouched: parameters, tuples, barriers, device hints.
  kControlFlow,  // Hands buffers to callees that run on the device.
  kView,         // The same elements under another shape or layout.
  kSlice,        // Static or dynamic.
  kUpdate,       // A dynamic-update-slice.
  kHostCall,     // Runs on the CPU, with all that it calls, wherever its operands are.
  kCustomCall,   // Takes its operands in whichever space they are.
  kDeviceOnly,   // Has no host form.
  kCompute,      // Runs where its operands are.
};

Role RoleOf(const Instruction& instruction);

// The entry and what it reaches through control flow outside host calls, callers first.
std::vector<Computation*> DeviceComputations(const Module& module);

// Whether listing the dimensions of `shape` in this order moves only those of size 1.
bool KeepsElementOrder(const Shape& shape, DimSpan permutation);

// Whether the result has the operand's elements in the same row-major order: a reshape, or a
// broadcast or transpose that only adds or moves dimensions of size 1.
bool IsReshapeLike(const Instruction& instruction);

}  // namespace ferry
