#include "ferry/passes/attention/fuse_attention.h"

#include <algorithm>
#include <utility>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/attention/notes.h"
#include "ferry/passes/attention/replace_match.h"
#include "ferry/passes/simplify/dce.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// jax.checkpoint passes what it has saved through a barrier, which would keep the scores alive.
// Each operand that is no longer read gives way to a scalar.
bool ReleaseUnreadArrays(Module& module) {
  bool changed = false;
  for (Instruction* barrier : module.PostOrder()) {
    if (!barrier->Is(Opcode::kOptBarrier) || !IsReadFlat(*barrier) ||
        !IsPackedFlat(*barrier->operand(0)))
      continue;
    Instruction* tuple = barrier->operand(0);
    for (int64_t slot = 0; slot < tuple->operand_count(); ++slot) {
      const Shape& shape = tuple->operand(slot)->shape();
      if (std::ranges::count(barrier->users(), slot, &Instruction::tuple_index) > 0 ||
          shape.rank() < 2)
        continue;
      tuple->SetOperand(slot, Builder(tuple).Integer(0));
      for (Instruction* it : {tuple, barrier})
        it->mutable_shape().at({slot}) = tuple->operand(slot)->shape();
      changed = true;
    }
  }
  return changed;
}

// JAX asks cuDNN for the gradient of a bias even if that is a mask, and no library form has one.
bool DropUnreadBiasGradients(Module& module) {
  bool changed = false;
  for (Instruction* gradient : module.PostOrder()) {
    if (!gradient->Is(Opcode::kAttentionGradient) || !IsReadFlat(*gradient)) continue;
    std::vector<Shape> results = gradient->shape().elements();
    if (results.size() < 4 ||
        std::ranges::count(gradient->users(), 3, &Instruction::tuple_index) > 0)
      continue;
    results.pop_back();
    gradient->mutable_shape() = Shape::Tuple(results);
    changed = true;
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> FuseAttention(Module& module, const CompileOptions& options) {
  const bool dropped = DropUnreadBiasGradients(module);
  const Instructions products =
      options.fuse_attention ? attention::FindScoreProducts(module) : Instructions();
  if (products.empty()) return dropped;
  const attention::ValueLinks links(module);
  std::vector<attention::Match> matches;
  const auto note_miss = [](const Instruction& product, const absl::Status& why) {
    NoteAttention(product, Cat("not fused, because ", why.message()));
  };
  for (Instruction* product : products) {
    absl::StatusOr<attention::Match> match = MatchAttention(product, links);
    if (!match.ok()) {
      if (!absl::IsNotFound(match.status())) note_miss(*product, match.status());
    } else if (std::ranges::count(matches, match->exponential, &attention::Match::exponential) ==
               0) {
      // Of two products in one score, the second is the first's bias.
      matches.push_back(*std::move(match));
    }
  }
  if (matches.empty()) return dropped;
  attention::Replacements replacements;
  for (const attention::Match& match : matches) {
    const absl::Status status = ReplaceMatch(match, links, replacements);
    if (!status.ok()) note_miss(*match.product, status);
  }
  FERRY_RETURN_IF_ERROR(EliminateDeadCode(module).status());
  if (ReleaseUnreadArrays(module)) {
    FERRY_RETURN_IF_ERROR(EliminateDeadCode(module).status());
  }
  return true;
}

}  // namespace ferry
