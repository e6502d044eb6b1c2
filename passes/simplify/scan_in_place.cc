#include "ferry/passes/simplify/scan_in_place.h"

#include <algorithm>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

// The argument or the loop slot whose buffer `result`, a leaf of its computation's root, goes into.
const Instruction* Donor(const Instruction& result, const Module& module) {
  const Computation& computation = *result.parent();
  const Instruction* root = computation.root();
  const int64_t leaf =
      root == &result ? 0 : std::ranges::find(root->operands(), &result) - root->operands().begin();
  if (root != &result && (!root->Is(Opcode::kTuple) || leaf == root->operand_count())) {
    return nullptr;
  }
  if (&computation == module.entry()) {
    for (const InputOutputAlias& alias : module.header().aliases) {
      if (alias.output == (root == &result ? ShapeIndex() : ShapeIndex{leaf})) {
        return computation.parameter(alias.parameter);
      }
    }
    return nullptr;
  }
  for (const Instruction* read : computation.parameter(0)->users()) {
    if (StateSlot(*read) == leaf) return read;
  }
  return nullptr;
}

bool ReadsBoxOf(const Instruction* read, const Instruction& update) {
  return read->Is(Opcode::kDynamicSlice) && BoxSizes(*read) == BoxSizes(update) &&
         StartOperands(*read) == StartOperands(update);
}

// Every iteration has a box of its own, and together they are the array.
bool WritesEachPartOnce(const Instruction& loop, int64_t slot) {
  const Instruction& update = *loop.while_body()->root()->operand(slot);
  return IsOnDevice(update, Opcode::kDynamicUpdateSlice) && OverwritesSlot(loop, slot) &&
         *TripCount(loop) * Product(BoxSizes(update)) == update.shape().element_count();
}

// Turns the write of a whole layer, of which only a box is new, into a write of that box.
void NarrowUpdate(Instruction* outer) {
  Instruction* inner = SkipReshapes(outer->operand(1));
  const Dims& layer = BoxSizes(*outer);
  if (!IsOnDevice(*inner, Opcode::kDynamicUpdateSlice) || layer[0] != 1 ||
      DimSpan(inner->shape().dims()) != DimSpan(layer).subspan(1) ||
      DimSpan(outer->shape().dims()).subspan(1) != DimSpan(layer).subspan(1)) {
    return;
  }
  const Instruction* read = SkipReshapes(inner->operand(0));
  Instruction* index = StartOperands(*outer)[0];
  const auto has_index_type = [&](const Instruction* it) { return it->shape() == index->shape(); };
  if (!ReadsBoxOf(read, *outer) || read->operand(0) != outer->operand(0) ||
      !std::ranges::all_of(StartOperands(*inner), has_index_type)) {
    return;
  }
  Builder b(inner);
  Instructions starts = {index};
  starts.insert(starts.end(), StartOperands(*inner).begin(), StartOperands(*inner).end());
  Instruction* box = b.Reshape(inner->operand(1), Joined({1}, BoxSizes(*inner)));
  Instruction* narrow = b.DynamicUpdateSlice(outer->operand(0), box, starts);
  Instruction* updated_layer =
      b.Reshape(b.DynamicSlice(narrow, StartOperands(*outer), layer), inner->shape().dims());
  outer->parent()->Replace(outer, narrow);
  inner->parent()->Replace(inner, updated_layer);
}

bool Merge(Instruction& loop, const Instruction& result, const Module& module) {
  const int64_t slot = result.tuple_index();
  Instruction* initial = loop.operand(0);
  const Instruction* donor = Donor(result, module);
  if (donor == nullptr || donor->shape() != result.shape() ||
      !initial->operand(slot)->IsCustomCall(kAllocateBuffer)) {
    return false;
  }
  const int64_t source =
      std::ranges::find(initial->operands(), donor) - initial->operands().begin();
  if (source == initial->operand_count() || !IsInvariantSlot(loop, source) ||
      !WritesEachPartOnce(loop, slot)) {
    return false;
  }
  Instruction* update = loop.while_body()->root()->operand(slot);
  const Instructions reads = UsersInBody(loop, source);
  const auto reads_box = [&](const Instruction* read) { return ReadsBoxOf(read, *update); };
  if (reads.empty() || !std::ranges::all_of(reads, reads_box)) return false;
  for (Instruction* read : reads) read->SetOperand(0, update->operand(0));
  initial->SetOperand(slot, initial->operand(source));
  NarrowUpdate(update);
  return true;
}

}  // namespace

absl::StatusOr<bool> ScanInPlace(Module& module) {
  bool changed = false;
  const std::vector<Computation*> computations = module.ControlFlowComputations();
  for (Instruction* loop : FlatControlFlow(module)) {
    if (!loop->Is(Opcode::kWhile) || std::ranges::count(computations, loop->parent()) == 0) {
      continue;
    }
    for (const Instruction* result : loop->users()) changed |= Merge(*loop, *result, module);
  }
  return changed;
}

}  // namespace ferry
