// VerifyMemorySpaces: whether each value of a placed module is in the space that its users expect.

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/transfers.h"
#include "ferry/ir/verifier.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

bool SameSpaces(const Shape& a, const Shape& b) {
  return a.on_host() == b.on_host() && std::ranges::equal(a.elements(), b.elements(), SameSpaces);
}

// The two shapes are of one buffer, or of one tuple of buffers.
absl::Status ExpectSpaces(const Instruction& op, std::string_view subject, const Shape& found,
                          const Shape& expected, std::string_view like) {
  if (SameSpaces(found, expected)) return absl::OkStatus();
  return Mismatch(op, subject, found.ToString(),
                  Cat("the memory spaces of ", like, ", ", expected.ToString()));
}

absl::Status ExpectResultSpaces(const Instruction& op, const Shape& expected) {
  return ExpectSpaces(op, "the result", op.shape(), expected, "its operand");
}

absl::Status ExpectHoldsOperands(const Instruction& op, const Shape& tuple) {
  for (int64_t i = 0; i < op.operand_count(); ++i) {
    FERRY_RETURN_IF_ERROR(
        ExpectSpaces(op, "an element", tuple.element(i), op.operand(i)->shape(), "its operand"));
  }
  return absl::OkStatus();
}

absl::Status ExpectParameters(const Instruction& op, const Computation& callee,
                              int64_t first_operand) {
  for (const Instruction* parameter : callee.parameters()) {
    FERRY_RETURN_IF_ERROR(ExpectSpaces(op, "a callee's parameter", parameter->shape(),
                                       op.operand(first_operand++)->shape(), "its argument"));
  }
  return absl::OkStatus();
}

absl::Status ExpectCallee(const Instruction& op, const Computation& callee, int64_t first_operand,
                          const Shape& result) {
  FERRY_RETURN_IF_ERROR(ExpectParameters(op, callee, first_operand));
  return ExpectSpaces(op, "a callee's root", callee.root()->shape(), result, "the result");
}

absl::Status CheckWhile(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectResultSpaces(op, op.operand(0)->shape()));
  FERRY_RETURN_IF_ERROR(ExpectParameters(op, *op.while_condition(), 0));
  return ExpectCallee(op, *op.while_body(), 0, op.shape());
}

absl::Status CheckConditional(const Instruction& op) {
  for (int64_t i = 0; i < std::ssize(op.callees()); ++i) {
    FERRY_RETURN_IF_ERROR(ExpectCallee(op, *op.callee(i), 1 + i, op.shape()));
  }
  return absl::OkStatus();
}

absl::Status CheckCustomCall(const Instruction& op) {
  for (const OutputAlias& alias : op.attrs<CustomCallAttrs>().aliases) {
    FERRY_RETURN_IF_ERROR(ExpectSpaces(op, "an aliased output", op.shape().at(alias.output),
                                       op.operand(alias.operand)->shape().at(alias.operand_index),
                                       "its operand"));
  }
  return absl::OkStatus();
}

bool RunsOnHost(const Instruction& op) {
  return op.is_host_compute() ||
         (op.Is(Opcode::kAsyncStart) && op.attrs<AsyncAttrs>().thread == "host");
}

absl::Status CheckAsyncStart(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectHoldsOperands(op, op.shape().element(0)));
  return RunsOnHost(op) ? absl::OkStatus()
                        : ExpectCallee(op, *op.callee(), 0, op.shape().element(1));
}

// A slice is loaded from the host, and an update is stored into a target that is there.
bool IsSlicedTransfer(const Instruction& op) {
  if (!TransferDirection(op)) return false;
  return op.operand(0)->shape().on_host() &&
         op.shape().on_host() == op.Is(Opcode::kDynamicUpdateSlice);
}

// Parts of an array, and arrays that lie side by side, need no work in any memory.
bool IsHostView(const Instruction& op) {
  return (op.Is(Opcode::kSlice) || op.Is(Opcode::kConcatenate)) && op.shape().on_host() &&
         std::ranges::all_of(op.operands(), &Shape::on_host, &Instruction::shape);
}

// A streamed host result is put together from host pieces, which are mostly computed in place.
bool PlacesHostPiece(const Instruction& op) {
  const auto is_constant = [](const Instruction* start) { return start->Is(Opcode::kConstant); };
  return op.Is(Opcode::kDynamicUpdateSlice) && op.shape().on_host() &&
         op.operand(0)->shape().on_host() && op.operand(1)->shape().on_host() &&
         std::ranges::all_of(InstructionSpan(op.operands()).subspan(2), is_constant);
}

absl::Status CheckCompute(const Instruction& op) {
  if (op.is_host_compute() || IsSlicedTransfer(op) || IsHostView(op) || PlacesHostPiece(op)) {
    return absl::OkStatus();
  }
  constexpr std::string_view kExpected =
      "device memory, as it is neither a transfer nor host compute";
  for (int64_t i = 0; i < op.operand_count(); ++i) {
    const Shape& shape = op.operand(i)->shape();
    if (HasHostLeaf(shape)) return Mismatch(op, Cat("operand ", i), shape.ToString(), kExpected);
  }
  if (HasHostLeaf(op.shape())) return Mismatch(op, "the result", op.shape().ToString(), kExpected);
  return absl::OkStatus();
}

absl::Status CheckSpaces(const Instruction& op) {
  const auto operand = [&]() -> const Shape& { return op.operand(0)->shape(); };
  switch (op.opcode()) {
    case Opcode::kParameter:
    case Opcode::kCopy:
    case Opcode::kAfterAll:
      return absl::OkStatus();
    case Opcode::kTuple:
      return ExpectHoldsOperands(op, op.shape());
    case Opcode::kGetTupleElement:
      return ExpectResultSpaces(op, operand().element(op.tuple_index()));
    case Opcode::kReshape:
    case Opcode::kBitcast:
      return op.is_host_compute() ? absl::OkStatus() : ExpectResultSpaces(op, operand());
    case Opcode::kOptBarrier:
    case Opcode::kAddDependency:
    case Opcode::kAsyncUpdate:
      return ExpectResultSpaces(op, operand());
    case Opcode::kCall:
      return RunsOnHost(op) ? absl::OkStatus() : ExpectCallee(op, *op.callee(), 0, op.shape());
    case Opcode::kWhile:
      return RunsOnHost(op) ? absl::OkStatus() : CheckWhile(op);
    case Opcode::kConditional:
      return RunsOnHost(op) ? absl::OkStatus() : CheckConditional(op);
    case Opcode::kCustomCall:
      return CheckCustomCall(op);
    case Opcode::kCopyStart:
      return ExpectSpaces(op, "the source", op.shape().element(1), operand(), "its operand");
    case Opcode::kCopyDone:
      return ExpectResultSpaces(op, operand().element(0));
    case Opcode::kAsyncStart:
      return CheckAsyncStart(op);
    case Opcode::kAsyncDone:
      return ExpectResultSpaces(op, operand().element(1));
    default:
      return CheckCompute(op);
  }
}

bool RunsCalleesAsSteps(const Instruction& op) {
  return (op.Is(Opcode::kCall) || op.Is(Opcode::kWhile) || op.Is(Opcode::kConditional) ||
          op.Is(Opcode::kAsyncStart)) &&
         !RunsOnHost(op);
}

absl::Status CheckEntry(const Module& module) {
  const auto expect_declared = [](const Instruction& op, const Shape& declared) {
    return ExpectSpaces(op, "the result", op.shape(), declared, "entry_computation_layout");
  };
  for (const Instruction* parameter : module.entry()->parameters()) {
    FERRY_RETURN_IF_ERROR(expect_declared(
        *parameter, module.header().parameter_shapes[parameter->parameter_number()]));
  }
  return expect_declared(*module.entry()->root(), module.header().result_shape);
}

}  // namespace

absl::Status VerifyMemorySpaces(const Module& module) {
  std::vector<const Computation*> pending = {module.entry()};
  absl::flat_hash_set<const Computation*> seen;
  while (!pending.empty()) {
    const Computation* computation = pending.back();
    pending.pop_back();
    if (!seen.insert(computation).second) continue;
    for (const Instruction* op : computation->instructions()) {
      FERRY_RETURN_IF_ERROR(CheckSpaces(*op));
      if (RunsCalleesAsSteps(*op))
        pending.insert(pending.end(), op->callees().begin(), op->callees().end());
    }
  }
  return CheckEntry(module);
}

}  // namespace ferry
