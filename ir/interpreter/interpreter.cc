#include "ferry/ir/interpreter.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/interpreter/evaluator.h"
#include "ferry/ir/verifier.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// An operation works on a list of positions and on widened copies of its arrays.
constexpr int64_t kWorkingBytesPerElement = 32;

absl::Status CheckFitsInMemory(const Instruction& op) {
  const int64_t memory = PhysicalMemoryBytes();
  for (const Shape& leaf : op.shape().Leaves()) {
    if (leaf.element_count() <= memory / kWorkingBytesPerElement) continue;
    return ErrorAt(op,
                   Cat(leaf.ToStringWithoutLayout(), " is too large to interpret in ",
                       FormatByteSize(memory), " of memory"),
                   absl::StatusCode::kResourceExhausted);
  }
  return absl::OkStatus();
}

absl::Status CheckDefined(const Instruction& op) {
  if (op.Is(Opcode::kCustomCall)) FERRY_RETURN_IF_ERROR(CheckBuiltInCustomCall(op));
  return op.Is(Opcode::kGetTupleElement) || op.Is(Opcode::kTuple) ? absl::OkStatus()
                                                                  : CheckFitsInMemory(op);
}

// Everything that could go wrong is found here, so that evaluation cannot fail.
absl::Status CheckAllDefined(std::vector<const Instruction*> ops) {
  absl::flat_hash_set<const Computation*> seen;
  for (size_t i = 0; i < ops.size(); ++i) {
    const Instruction& op = *ops[i];
    FERRY_RETURN_IF_ERROR(CheckDefined(op));
    for (const Computation* callee : op.callees()) {
      if (!seen.insert(callee).second) continue;
      for (const Instruction* inner : callee->instructions()) ops.push_back(inner);
    }
  }
  const auto is_collective = [](const Instruction* op) {
    return op->Has(kCollective) || op->Has(kNeedsPeer);
  };
  return std::ranges::any_of(ops, is_collective) ? VerifySingleDevice(ops[0]->module())
                                                 : absl::OkStatus();
}

absl::Status CheckLeaves(const Instructions& receivers, absl::Span<const Literal> given) {
  std::vector<Shape> expected;
  for (const Instruction* receiver : receivers) {
    for (const Shape& leaf : receiver->shape().Leaves()) expected.push_back(leaf);
  }
  if (given.size() != expected.size()) {
    return absl::InvalidArgumentError(
        Cat("got ", given.size(), " arguments, expected ", expected.size()));
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (SameIgnoringLayout(given[i].shape(), expected[i])) continue;
    return absl::InvalidArgumentError(Cat("argument ", i, " is ",
                                          given[i].shape().ToStringWithoutLayout(), ", expected ",
                                          expected[i].ToStringWithoutLayout()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Literal>> Interpret(const Module& module,
                                               absl::Span<const Literal> arguments) {
  const Instructions ops = module.entry()->instructions();
  FERRY_RETURN_IF_ERROR(VerifySingleDevice(module));
  FERRY_RETURN_IF_ERROR(CheckAllDefined({ops.begin(), ops.end()}));
  FERRY_RETURN_IF_ERROR(CheckLeaves(module.entry()->parameters(), arguments));
  return interpreter::Evaluator().Run(*module.entry(), arguments);
}

absl::StatusOr<std::vector<Literal>> Interpret(const Instruction& instruction,
                                               absl::Span<const Literal> operands) {
  if (instruction.Is(Opcode::kParameter)) {
    return ErrorAt(instruction, "a parameter has no value outside a run of its computation");
  }
  FERRY_RETURN_IF_ERROR(CheckAllDefined({&instruction}));
  FERRY_RETURN_IF_ERROR(CheckLeaves(instruction.operands(), operands));
  return interpreter::Evaluator().Evaluate(instruction, operands);
}

}  // namespace ferry
