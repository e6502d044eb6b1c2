#include "ferry/passes/schedule/insert_copies.h"

#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/buffers/aliasing.h"
#include "ferry/passes/analysis/buffers/dataflow.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/schedule/late_views.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// A swap of two loop slots takes two rounds, and a copy can change what a conditional lends its
// branches. More rounds than this would be a bug.
constexpr int kMaxRounds = 64;
// In this many first rounds, copying a small view is tried before copying its whole array.
constexpr int kViewRounds = 4;

Instruction* Duplicate(Instruction* leaf) {
  if (leaf->IsCustomCall(kAllocateBuffer)) return leaf->parent()->AddClone(*leaf, {});
  return Builder(leaf).Copy(leaf, leaf->shape().space());
}

// `value` with fresh copies as the leaves that `copies` name, counting from `first_leaf`.
Instruction* WithCopies(Instruction* value, absl::Span<const NeededCopy> copies,
                        int64_t first_leaf) {
  const int64_t leaf_count = value->shape().leaf_count();
  Builder builder(value);
  Instructions leaves;
  for (const NeededCopy& copy : copies) {
    const int64_t leaf = copy.leaf - first_leaf;
    if (leaf < 0 || leaf >= leaf_count) continue;
    if (leaves.empty()) leaves = builder.Leaves(value);
    leaves[leaf] = Duplicate(leaves[leaf]);
  }
  return leaves.empty() ? value : builder.Nest(value->shape(), leaves);
}

void CopyOperands(Instruction* user, absl::Span<const NeededCopy> copies) {
  int64_t first_leaf = 0;
  for (int64_t i = 0; i < user->operand_count(); ++i) {
    Instruction* operand = user->operand(i);
    user->SetOperand(i, WithCopies(operand, copies, first_leaf));
    first_leaf += operand->shape().leaf_count();
    user->parent()->RemoveIfDead(operand);
  }
}

void CopyResults(Computation& computation, absl::Span<const NeededCopy> copies) {
  Instruction* root = computation.root();
  computation.set_root(WithCopies(root, copies, 0));
  computation.RemoveIfDead(root);
}

// The copies of one step are adjacent.
void AddCopies(Computation& computation, absl::Span<const NeededCopy> copies) {
  while (!copies.empty()) {
    const FlowStep* step = copies[0].step;
    size_t count = 1;
    while (count < copies.size() && copies[count].step == step) ++count;
    if (step != nullptr) {
      CopyOperands(step->instruction, copies.first(count));
    } else {
      CopyResults(computation, copies.first(count));
    }
    copies.remove_prefix(count);
  }
}

}  // namespace

absl::StatusOr<bool> InsertCopies(Module& module) {
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  for (int round = 0; round < kMaxRounds; ++round) {
    bool added = false;
    const ModuleDataflow flows(module);
    for (const auto& flow : flows.callees_first()) {
      const Aliasing aliasing = AnalyzeAliasing(*flow, OperandReuse::kOff);
      if (round >= kViewRounds || !CopyLateViews(*flow, aliasing)) {
        AddCopies(flow->computation(), aliasing.needed_copies);
      }
      added |= !aliasing.needed_copies.empty();
    }
    if (!added) return round > 0;
  }
  return ErrorAt(*module.entry()->root(), "copy insertion does not converge",
                 absl::StatusCode::kInternal);
}

}  // namespace ferry
