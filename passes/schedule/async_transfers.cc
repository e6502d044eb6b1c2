#include "ferry/passes/schedule/async_transfers.h"

#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/engines.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

Shape ContextShape() { return Shape::Scalar(ElementType::kU32); }

Instruction* AddCopyStart(const Instruction& copy) {
  Instruction* source = copy.operand(0);
  return copy.parent()->Add(
      Opcode::kCopyStart, Shape::Tuple({copy.shape(), source->shape(), ContextShape()}), {source});
}

Instruction* AddAsyncStart(const Instruction& operation) {
  const AsyncAttrs attributes{operation.IsCustomCall(kHostExecute) ? "host" : "main"};
  Computation* wrapper =
      operation.module().AddComputation(Cat("async_", Spelling(operation.opcode())));
  wrapper->set_execution_thread(attributes.thread);
  std::vector<Shape> operand_shapes;
  for (const Instruction* operand : operation.operands()) {
    operand_shapes.push_back(operand->shape());
    wrapper->AddParameter(operand->shape());
  }
  wrapper->set_root(wrapper->AddClone(operation, wrapper->parameters()));
  Instruction* start = operation.parent()->Add(
      Opcode::kAsyncStart,
      Shape::Tuple({Shape::Tuple(std::move(operand_shapes)), operation.shape(), ContextShape()}),
      operation.operands(), attributes, Cat(Spelling(operation.opcode()), "-start"));
  start->SetCallees({wrapper});
  return start;
}

// Appends the start and the done to `order`.
void MakeAsync(Instruction& operation, Instructions& order) {
  const bool is_copy = operation.Is(Opcode::kCopy);
  Instruction* start = is_copy ? AddCopyStart(operation) : AddAsyncStart(operation);
  Instruction* done =
      operation.parent()->Add(is_copy ? Opcode::kCopyDone : Opcode::kAsyncDone, operation.shape(),
                              {start}, NoAttrs{}, Cat(Spelling(operation.opcode()), "-done"));
  for (Instruction* before : operation.control_predecessors()) start->AddControlPredecessor(before);
  for (Instruction* after : operation.control_successors()) after->AddControlPredecessor(done);
  for (Instruction* half : {start, done}) {
    half->InheritOrigin(operation);
    order.push_back(half);
  }
  operation.parent()->Replace(&operation, done);
}

}  // namespace

absl::StatusOr<bool> AsyncTransfers(Module& module) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    Instructions order;
    for (Instruction* instruction : computation->PostOrder()) {
      const bool is_start =
          instruction->Is(Opcode::kAsyncStart) || instruction->Is(Opcode::kCopyStart);
      if (is_start || !EngineOf(*instruction)) {
        order.push_back(instruction);
        continue;
      }
      MakeAsync(*instruction, order);
      changed = true;
    }
    computation->SetOrder(order);
  }
  return changed;
}

}  // namespace ferry
