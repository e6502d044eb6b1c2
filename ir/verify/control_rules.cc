// Tuples, tokens, calls, loops, branches, and asynchronous pairs.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

bool HoldsOperands(const Shape& tuple, const Instruction& op) {
  return tuple.is_tuple() && std::ranges::equal(op.operands(), tuple.elements(), SameIgnoringLayout,
                                                &Instruction::shape);
}

std::vector<Shape> AllOperandShapes(const Instruction& op) {
  return OperandShapes(op, 0, op.operand_count());
}

absl::Status CheckParameter(const Instruction& op) {
  const Instructions& parameters = op.parent()->parameters();
  const int64_t number = op.parameter_number();
  if (number >= 0 && number < std::ssize(parameters) && parameters[number] == &op) {
    return absl::OkStatus();
  }
  return Mismatch(op, "the number", Cat(number), "the one that it was added with");
}

absl::Status CheckIdentity(const Instruction& op) {
  return ExpectResult(op, op.operand(0)->shape());
}

absl::Status CheckTuple(const Instruction& op) {
  if (HoldsOperands(op.shape(), op)) return absl::OkStatus();
  return ExpectResult(op, Shape::Tuple(AllOperandShapes(op)));
}

absl::Status CheckGetTupleElement(const Instruction& op) {
  const std::vector<Shape>& elements = op.operand(0)->shape().elements();
  if (elements.empty()) return OperandMismatch(op, 0, "a tuple that has elements");
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "index", op.tuple_index(), 0, std::ssize(elements) - 1));
  return ExpectResult(op, elements[op.tuple_index()]);
}

absl::Status CheckAfterAll(const Instruction& op) { return ExpectResult(op, Shape::Token()); }

absl::Status CheckAddDependency(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape::Token()));
  return CheckIdentity(op);
}

absl::Status CheckCall(const Instruction& op) {
  return ExpectSignature(op, 0, AllOperandShapes(op), op.shape());
}

absl::Status CheckWhile(const Instruction& op) {
  const Shape& state = op.operand(0)->shape();
  FERRY_RETURN_IF_ERROR(ExpectSignature(op, 0, {&state, 1}, Shape::Scalar(ElementType::kPred)));
  FERRY_RETURN_IF_ERROR(ExpectSignature(op, 1, {&state, 1}, state));
  return ExpectResult(op, state);
}

absl::Status CheckConditional(const Instruction& op) {
  const int64_t branches = std::ssize(op.callees());
  FERRY_RETURN_IF_ERROR(ExpectLeastOperandCount(op, 2));
  FERRY_RETURN_IF_ERROR(ExpectOperandCount(op, 1 + branches));
  const bool by_predicate = branches == 2 && op.operand(0)->shape().type() == ElementType::kPred;
  FERRY_RETURN_IF_ERROR(
      ExpectOperand(op, 0, Shape::Scalar(by_predicate ? ElementType::kPred : ElementType::kS32),
                    branches == 2 && !by_predicate ? "or pred[]" : ""));
  for (int64_t i = 0; i < branches; ++i) {
    FERRY_RETURN_IF_ERROR(ExpectSignature(op, i, {&op.operand(1 + i)->shape(), 1}, op.shape()));
  }
  return absl::OkStatus();
}

absl::Status CheckAliases(const Instruction& op, const std::vector<OutputAlias>& aliases,
                          const Shape& result) {
  absl::flat_hash_set<ShapeIndex> outputs;
  for (const OutputAlias& alias : aliases) {
    const auto fail = [&](std::string_view fault) {
      return ErrorAt(
          op, Cat("output_to_operand_aliasing pairs output ", Text(alias.output), " with ",
                  Text(alias.operand_index), " of operand ", alias.operand, ", but ", fault));
    };
    if (alias.operand < 0 || alias.operand >= op.operand_count()) {
      return fail(Cat("there are ", op.operand_count(), " operands"));
    }
    const Shape* output = FindPart(result, alias.output);
    const Shape* input = FindPart(op.operand(alias.operand)->shape(), alias.operand_index);
    if (output == nullptr) return fail("the result has no such part");
    if (input == nullptr) return fail("the operand has no such part");
    if (!SameIgnoringLayout(*output, *input)) {
      return fail(Cat(Text(*output), " differs from ", Text(*input)));
    }
    if (!outputs.insert(alias.output).second) return fail("that output is already paired");
  }
  return absl::OkStatus();
}

absl::Status CheckCustomCall(const Instruction& op) {
  // Without a callee it can be placed, though not run.
  if (op.IsCustomCall(kHostExecute) && !op.callees().empty()) {
    FERRY_RETURN_IF_ERROR(ExpectLength(op, "called_computations", op.callees().size(), 1));
    FERRY_RETURN_IF_ERROR(CheckCall(op));
  }
  return CheckAliases(op, op.attrs<CustomCallAttrs>().aliases, op.shape());
}

// The value of a start or an update goes to one of `next`, and nowhere else.
absl::Status ExpectOnlyUser(const Instruction& op, std::initializer_list<Opcode> next) {
  const auto fail = [&](std::string_view found) {
    return Mismatch(op, "the user", found, Cat("one '", Spelling(*next.begin()), "'"));
  };
  if (op.is_root()) return fail("its computation's caller");
  for (const Instruction* user : op.users()) {
    if (std::ranges::count(next, user->opcode()) == 0) return fail(Cat("'", user->name(), "'"));
  }
  return op.users().size() > 1 ? fail(Cat(op.users().size(), " instructions")) : absl::OkStatus();
}

absl::Status ExpectFollows(const Instruction& op, std::initializer_list<Opcode> previous) {
  const Opcode found = op.operand(0)->opcode();
  if (std::ranges::count(previous, found) > 0) return absl::OkStatus();
  return Mismatch(op, "operand 0", Cat("from '", Spelling(found), "'"),
                  Cat("one from '", Spelling(*previous.begin()), "'"));
}

absl::Status CheckCopyStart(const Instruction& op) {
  const Shape& value = op.operand(0)->shape();
  FERRY_RETURN_IF_ERROR(
      ExpectResult(op, Shape::Tuple({value, value, Shape::Scalar(ElementType::kU32)})));
  return ExpectOnlyUser(op, {Opcode::kCopyDone});
}

absl::Status CheckCopyDone(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectFollows(op, {Opcode::kCopyStart}));
  return ExpectResult(op, op.operand(0)->shape().element(0));
}

absl::Status CheckAsyncStart(const Instruction& op) {
  const std::vector<Shape>& parts = op.shape().elements();
  const Shape context = Shape::Scalar(ElementType::kU32);
  if (parts.size() != 3 || !HoldsOperands(parts[0], op) || !SameIgnoringLayout(parts[2], context)) {
    return ResultMismatch(op, Text(Shape::Tuple({Shape::Tuple(AllOperandShapes(op)),
                                                 op.callee()->root()->shape(), context})));
  }
  FERRY_RETURN_IF_ERROR(ExpectSignature(op, 0, parts[0].elements(), parts[1]));
  FERRY_RETURN_IF_ERROR(CheckAliases(op, op.attrs<AsyncAttrs>().aliases, parts[1]));
  return ExpectOnlyUser(op, {Opcode::kAsyncDone, Opcode::kAsyncUpdate});
}

absl::Status CheckAsyncUpdate(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectFollows(op, {Opcode::kAsyncStart, Opcode::kAsyncUpdate}));
  FERRY_RETURN_IF_ERROR(CheckIdentity(op));
  return ExpectOnlyUser(op, {Opcode::kAsyncDone, Opcode::kAsyncUpdate});
}

absl::Status CheckAsyncDone(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectFollows(op, {Opcode::kAsyncStart, Opcode::kAsyncUpdate}));
  return ExpectResult(op, op.operand(0)->shape().element(1));
}

}  // namespace

std::vector<Rule> ControlRules() {
  std::vector<Rule> rules = {
      {Opcode::kParameter, CheckParameter},
      {Opcode::kCopy, CheckIdentity},
      {Opcode::kOptBarrier, CheckIdentity},
      {Opcode::kDomain, CheckIdentity},
      {Opcode::kTuple, CheckTuple},
      {Opcode::kGetTupleElement, CheckGetTupleElement},
      {Opcode::kAfterAll, CheckAfterAll},
      {Opcode::kAddDependency, CheckAddDependency},
      {Opcode::kCall, CheckCall, 1},
      {Opcode::kFusion, CheckCall, 1},
      {Opcode::kWhile, CheckWhile, 2},
      {Opcode::kConditional, CheckConditional, kVariadic},
      {Opcode::kCustomCall, CheckCustomCall, kVariadic},
      {Opcode::kCopyStart, CheckCopyStart},
      {Opcode::kCopyDone, CheckCopyDone},
      {Opcode::kAsyncStart, CheckAsyncStart, 1},
      {Opcode::kAsyncUpdate, CheckAsyncUpdate},
      {Opcode::kAsyncDone, CheckAsyncDone},
  };
  for (Rule& rule : rules) rule.takes_any_shape = true;
  return rules;
}

}  // namespace ferry
