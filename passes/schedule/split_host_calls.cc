#include "ferry/passes/schedule/split_host_calls.h"

#include "ferry/ir/builder.h"
#include "ferry/passes/schedule/elementwise_body.h"
#include "ferry/passes/schedule/flat_arrays.h"

namespace ferry {
namespace {

void Split(Instruction& call, const std::vector<ElementwiseGroup>& groups) {
  Builder builder(&call);
  Computation& parent = *call.parent();
  Instructions results(call.shape().leaf_count());
  for (const ElementwiseGroup& group : groups) {
    Instructions operands;
    for (const int64_t number : group.parameters) {
      Instruction* operand = call.operand(number);
      const bool is_scalar = operand->shape().rank() == 0;
      operands.push_back(is_scalar ? operand
                                   : FlatSlice(builder, operand, {0, group.element_count}));
    }
    const Instructions parts = CallOnVectors(
        call, group, CloneOnVectors(*call.callee(), group, group.element_count), operands);
    for (size_t i = 0; i < parts.size(); ++i) {
      const int64_t leaf = group.results[i];
      results[leaf] = builder.Reshape(parts[i], call.shape().element(leaf).dims());
    }
  }
  for (Instruction* user : Instructions(call.users())) {
    if (user->Is(Opcode::kGetTupleElement)) parent.Replace(user, results[user->tuple_index()]);
  }
  Instruction* tuple = builder.Tuple(results);
  call.ReplaceAllUsesWith(tuple);
  parent.RemoveIfDead(&call);
  parent.RemoveIfDead(tuple);
}

}  // namespace

absl::StatusOr<bool> SplitHostCalls(Module& module, const CompileOptions& options) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    for (Instruction* call : computation->PostOrder()) {
      if (call->removed() || !call->IsCustomCall(kHostExecute) || call->HasSideEffect() ||
          call->shape().byte_size() <= options.chunk_bytes) {
        continue;
      }
      const auto groups = FindElementwiseGroups(*call->callee());
      if (!groups || groups->size() < 2) continue;
      Split(*call, *groups);
      changed = true;
    }
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace ferry
