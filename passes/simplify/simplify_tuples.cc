#include "ferry/passes/simplify/simplify_tuples.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/rewriting/substitution.h"

namespace ferry {

absl::StatusOr<bool> SimplifyTuples(Module& module) {
  bool changed = false;
  absl::flat_hash_map<std::pair<const Instruction*, int64_t>, Instruction*> first_reads;
  for (Instruction* read : module.PostOrder()) {
    if (!read->Is(Opcode::kGetTupleElement)) continue;
    const Instruction* tuple = read->operand(0);
    Instruction* element =
        tuple->Is(Opcode::kTuple)
            ? tuple->operand(read->tuple_index())
            : first_reads.try_emplace({tuple, read->tuple_index()}, read).first->second;
    if (element == read) continue;
    Substitute(read, element);
    changed = true;
  }
  return changed;
}

}  // namespace ferry
