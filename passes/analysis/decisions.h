// Marks on the recomputations and transfers that the planner adds. A mark is a prefix to the op
// name, so later passes hand it on.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"

namespace ferry {

enum class Decision : uint8_t { kRecompute, kOffload };

void MarkDecision(Instruction& instruction, Decision decision);
std::optional<Decision> DecisionOf(const Instruction& instruction);

// Whether running it a second time, later, does no more than to give the same value again.
bool IsRepeatable(const Instruction& instruction);

}  // namespace ferry
