// What elementwise arithmetic comes to beyond a box, where its masks are constant.
#pragma once

#include <optional>
#include <vector>

#include "ferry/passes/simplify/updates/windows.h"

namespace ferry {

// A value beyond its box, as `array + constant * factor`. Any of the three may be absent. The
// constant is 1 only where it stands alone.
struct Outside {
  bool IsConstant() const { return array == nullptr && factor == nullptr; }

  Instruction* array = nullptr;
  std::optional<double> constant;  // +0, -0 or 1.
  Instruction* factor = nullptr;
};

struct Difference {
  Box box;  // A small one.
  Outside outside;
};

// The boxes beyond which `value` is something simpler than itself.
std::vector<Difference> FindDifferences(Instruction* value);

// Whether no element can be -0, so that adding +0 changes nothing.
bool LacksNegativeZeros(const Instruction& value, const LoopsByBody& loops);

}  // namespace ferry
