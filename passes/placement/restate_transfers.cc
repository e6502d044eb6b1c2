#include "ferry/passes/placement/restate_transfers.h"

#include <algorithm>
#include <string>

#include "ferry/ir/builder.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/placement/annotations.h"

namespace ferry {
namespace {

Instruction* Annotated(Instruction* value, MemorySpace space) {
  const std::string_view target = space == MemorySpace::kHost ? kMoveToHost : kMoveToDevice;
  return Builder(value).Op(Opcode::kCustomCall, value->shape(), {value},
                           CustomCallAttrs{std::string(target)});
}

void AnnotateResult(Instruction* value) {
  if (std::ranges::any_of(value->users(), [](auto* user) { return IsMoveAnnotation(*user); }))
    return;
  const Instructions users = value->users();
  Builder b(value);
  Instructions leaves = b.Leaves(value);
  for (Instruction*& leaf : leaves) {
    if (leaf->shape().is_array()) leaf = Annotated(leaf, leaf->shape().space());
  }
  Instruction* annotated = b.Nest(value->shape(), leaves);
  for (Instruction* user : users) user->ReplaceOperand(value, annotated);
  if (value->is_root()) value->parent()->set_root(annotated);
}

bool IsTransfer(const Instruction& op) {
  if (op.Is(Opcode::kCopyDone)) return TransferDirection(*op.operand(0)).has_value();
  return !op.Is(Opcode::kAsyncStart) && !op.Is(Opcode::kCopyStart) && TransferDirection(op);
}

}  // namespace

bool RestateTransfers(Module& module) {
  if (!module.header().is_scheduled) return false;
  bool changed = false;
  for (Instruction* op : module.PostOrder()) {
    if (IsTransfer(*op) && op->Is(Opcode::kDynamicUpdateSlice)) {
      op->SetOperand(1, Annotated(op->operand(1), op->shape().space()));
    } else if (IsTransfer(*op) && (op->Is(Opcode::kCopy) || op->Is(Opcode::kCopyDone))) {
      // Left in front of an annotation, a copy out of host memory would be made there.
      Instruction* copy = op->Is(Opcode::kCopy) ? op : op->operand(0);
      copy->SetOperand(0, Annotated(copy->operand(0), op->shape().space()));
    } else if (IsTransfer(*op) || (op->IsCustomCall(kHostExecute) && HasHostLeaf(op->shape()))) {
      AnnotateResult(op);
    } else {
      continue;
    }
    changed = true;
  }
  return changed;
}

}  // namespace ferry
