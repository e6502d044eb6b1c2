// What each operation asks of its operands, attributes and callees, and the shape that it gives.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// Its operands and callees must have passed already.
absl::Status CheckInstruction(const Instruction& op);

// A rule may assume valid shapes, the right attribute struct, as many operands as opcodes.def
// gives, and `callee_count` callees. Operands are arrays unless `takes_any_shape` is set.
struct Rule {
  Opcode opcode;
  absl::Status (*check)(const Instruction& op);
  int callee_count = 0;  // Or kVariadic.
  bool takes_any_shape = false;
};

// Together these have one rule for each opcode.
std::vector<Rule> ElementwiseRules();
std::vector<Rule> MovementRules();
std::vector<Rule> IndexingRules();
std::vector<Rule> ReductionRules();
std::vector<Rule> LinearAlgebraRules();
std::vector<Rule> AttentionRules();
std::vector<Rule> ControlRules();
std::vector<Rule> CollectiveRules();
std::vector<Rule> MessageRules();
std::vector<Rule> StatisticsRules();

}  // namespace ferry
