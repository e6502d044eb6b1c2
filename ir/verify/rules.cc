#include "ferry/ir/verify/rules.h"

#include "ferry/ir/diagnostics.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

struct Entry {
  Rule rule = {};
  size_t attributes_index = 0;
};

std::vector<Entry> IndexRules() {
  std::vector<Entry> entries(kOpcodes.size());
  for (const auto family :
       {ElementwiseRules, MovementRules, IndexingRules, ReductionRules, LinearAlgebraRules,
        AttentionRules, ControlRules, CollectiveRules, MessageRules, StatisticsRules}) {
    for (const Rule& rule : family()) {
      entries[static_cast<size_t>(rule.opcode)] = {rule, DefaultAttributes(rule.opcode).index()};
    }
  }
  for (const Entry& entry : entries) FERRY_CHECK(entry.rule.check != nullptr);
  return entries;
}

}  // namespace

absl::Status CheckInstruction(const Instruction& op) {
  static const auto* const kEntries = new std::vector<Entry>(IndexRules());
  const auto& [rule, attributes_index] = (*kEntries)[static_cast<size_t>(op.opcode())];
  if (const auto fault = FindShapeFault(op.shape())) return ErrorAt(op, *fault);
  if (op.attributes().index() != attributes_index) {
    return ErrorAt(op, Cat("'", op.name(), "' has the attributes of another operation than '",
                           Spelling(op.opcode()), "'"));
  }
  if (const int count = InfoOf(op.opcode()).operand_count; count != kVariadic) {
    FERRY_RETURN_IF_ERROR(ExpectOperandCount(op, count));
  }
  if (rule.callee_count != kVariadic) {
    FERRY_RETURN_IF_ERROR(ExpectInRange(op, "the callee count", std::ssize(op.callees()),
                                        rule.callee_count, rule.callee_count));
  }
  for (int64_t i = 0; i < op.operand_count() && !rule.takes_any_shape; ++i) {
    if (!op.operand(i)->shape().is_array()) return OperandMismatch(op, i, "an array");
  }
  return rule.check(op);
}

}  // namespace ferry
