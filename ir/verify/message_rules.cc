// Messages to and from other programs. A start and its done may lie in different computations.

#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

Shape InFlight(const Shape& data) {
  return Shape::Tuple({data, Shape::Scalar(ElementType::kU32), Shape::Token()});
}

Shape Arrived(const Shape& data) { return Shape::Tuple({data, Shape::Token()}); }

const Shape& DataOf(const Shape& message) {
  return message.elements().empty() ? message : message.element(0);
}

absl::Status CheckSend(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape::Token()));
  return ExpectResult(op, InFlight(op.operand(0)->shape()));
}

absl::Status CheckRecv(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 0, Shape::Token()));
  return ExpectResult(op, InFlight(DataOf(op.shape())));
}

absl::Status CheckDone(const Instruction& op) {
  const Shape& data = DataOf(op.operand(0)->shape());
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 0, InFlight(data)));
  return ExpectResult(op, op.Is(Opcode::kSendDone) ? Shape::Token() : Arrived(data));
}

absl::Status CheckInfeed(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 0, Shape::Token()));
  return ExpectResult(op, Arrived(DataOf(op.shape())));
}

absl::Status CheckOutfeed(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape::Token()));
  return ExpectResult(op, Shape::Token());
}

}  // namespace

std::vector<Rule> MessageRules() {
  std::vector<Rule> rules = {
      {Opcode::kSend, CheckSend},     {Opcode::kSendDone, CheckDone},
      {Opcode::kRecv, CheckRecv},     {Opcode::kRecvDone, CheckDone},
      {Opcode::kInfeed, CheckInfeed}, {Opcode::kOutfeed, CheckOutfeed},
  };
  for (Rule& rule : rules) rule.takes_any_shape = true;
  return rules;
}

}  // namespace ferry
