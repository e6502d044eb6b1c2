#pragma once

#include <string>

#include "ferry/ir/module.h"

namespace ferry {

// XLA's short form, with constants in full. Parsing the result and printing it again changes
// nothing.
std::string Print(const Module& module);
std::string Print(const Instruction& instruction);  // One line, without a newline.

// Text that is equal for instructions that compute the same function of their operands: it covers
// shapes, attributes and callees, and leaves out names, metadata and which operands they are.
std::string Fingerprint(const Instruction& instruction);

}  // namespace ferry
