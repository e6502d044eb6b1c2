#include "ferry/passes/simplify/cse.h"

#include <algorithm>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "ferry/passes/analysis/queries.h"

namespace ferry {
namespace {

bool IsMergeable(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kGetTupleElement:
      return true;
    case Opcode::kParameter:
    case Opcode::kTuple:
    case Opcode::kOptBarrier:
    case Opcode::kAfterAll:
    case Opcode::kCustomCall:
    case Opcode::kWhile:
    case Opcode::kConditional:
    case Opcode::kCopyStart:
    case Opcode::kAsyncStart:
      return false;
    default:
      return IsOnDevice(instruction) && !instruction.HasSideEffect() &&
             instruction.control_predecessors().empty() && instruction.control_successors().empty();
  }
}

Dims OperandIds(const Instruction& instruction) {
  Dims ids;
  for (const Instruction* operand : instruction.operands()) ids.push_back(operand->id());
  if (instruction.Has(kCommutative)) std::ranges::sort(ids);
  return ids;
}

// Covers the attributes that may be all that tells thousands of instructions apart.
size_t HashAttributes(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kConstant: {
      const absl::Span<const std::byte> bytes = instruction.literal().bytes();
      return absl::HashOf(
          absl::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    }
    case Opcode::kGetTupleElement:
      return instruction.tuple_index();
    case Opcode::kSlice:
      return absl::HashOf(instruction.attrs<SliceAttrs>().starts);
    case Opcode::kPad:
      return absl::HashOf(instruction.attrs<PadAttrs>().low);
    default:
      return 0;
  }
}

bool SameComputation(const Computation* a, const Computation* b);

bool SameOperation(const Instruction& a, const Instruction& b) {
  return a.opcode() == b.opcode() && a.shape() == b.shape() && a.attributes() == b.attributes() &&
         std::ranges::equal(a.callees(), b.callees(), SameComputation);
}

// Front ends give each reduction a reducer of its own.
bool SameComputation(const Computation* a, const Computation* b) {
  if (a == b) return true;
  absl::flat_hash_map<const Instruction*, const Instruction*> twins;
  const auto are_twins = [&](const Instruction* x, const Instruction* y) { return twins[x] == y; };
  return std::ranges::equal(a->PostOrder(), b->PostOrder(),
                            [&](const Instruction* x, const Instruction* y) {
                              twins[x] = y;
                              return SameOperation(*x, *y) && x->is_root() == y->is_root() &&
                                     std::ranges::equal(x->operands(), y->operands(), are_twins);
                            });
}

struct ValueHash {
  size_t operator()(const Instruction* x) const {
    return absl::HashOf(x->opcode(), x->shape().dims(), OperandIds(*x), HashAttributes(*x));
  }
};

struct SameValue {
  bool operator()(const Instruction* a, const Instruction* b) const {
    return OperandIds(*a) == OperandIds(*b) && SameOperation(*a, *b);
  }
};

}  // namespace

absl::StatusOr<bool> EliminateCommonSubexpressions(Module& module) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    absl::flat_hash_set<Instruction*, ValueHash, SameValue> values;
    for (Instruction* instruction : computation->PostOrder()) {
      if (!IsMergeable(*instruction)) continue;
      const auto [first, is_new] = values.insert(instruction);
      if (is_new) continue;
      computation->Replace(instruction, *first);
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
