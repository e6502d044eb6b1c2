#include "ferry/passes/fusion/early_reads.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

constexpr size_t kMaxConsumers = 64;
constexpr size_t kMaxSearched = 1024;
// A smaller array is copied in about the time of the launch that a barrier adds.
constexpr int64_t kLeastArrayBytes = 2048;

using Positions = absl::flat_hash_map<const Instruction*, int64_t>;

// Slices and gathers of at most a quarter of `array`, also by way of views.
Instructions SmallReads(Instruction* array) {
  Instructions reads;
  for (Instructions views = {array}; !views.empty();) {
    const Instruction* view = views.back();
    views.pop_back();
    for (Instruction* user : view->users()) {
      const bool reads_part = user->operand(0) == view &&
                              (user->Is(Opcode::kSlice) || user->Is(Opcode::kDynamicSlice) ||
                               user->Is(Opcode::kGather));
      if (reads_part && 4 * user->shape().byte_size() <= array->shape().byte_size()) {
        reads.push_back(user);
      } else if (reads_part || user->Is(Opcode::kReshape)) {
        views.push_back(user);
      }
    }
  }
  return reads;
}

// Whether something that `read` could be fused into has to wait for `update`.
bool IsNeededAfter(const Instruction* read, const Instruction* update, const Positions& positions,
                   const FusionBoundaries& boundaries) {
  std::vector<const Instruction*> found = {read};
  absl::flat_hash_set<const Instruction*> seen = {read, update};
  for (size_t i = 0; i < found.size() && i < kMaxConsumers; ++i) {
    if (IsUpdate(*found[i]) || !(found[i]->Has(kElementwise) || found[i]->Has(kMovesData)))
      continue;
    for (const Instruction* user : found[i]->users()) {
      if (boundaries.IsFusible(*user) && seen.insert(user).second) found.push_back(user);
    }
  }
  for (size_t i = 0; i < found.size() && i < kMaxSearched; ++i) {
    for (const Instruction* operand : found[i]->operands()) {
      if (operand == update) return true;
      if (positions.at(operand) > positions.at(update) && seen.insert(operand).second) {
        found.push_back(operand);
      }
    }
  }
  return false;
}

}  // namespace

bool IsolateEarlyReads(Computation& computation, const FusionBoundaries& boundaries) {
  const Instructions order = computation.PostOrder();
  Positions positions;
  Instructions early;
  for (const Instruction* update : order) {
    if (!IsUpdate(*update) || update->operand(0)->shape().byte_size() < kLeastArrayBytes) continue;
    for (Instruction* read : SmallReads(SkipReshapes(update->operand(0)))) {
      for (size_t i = positions.size(); i < order.size(); ++i) positions[order[i]] = i;
      if (boundaries.IsFusible(*read) && IsNeededAfter(read, update, positions, boundaries) &&
          std::ranges::count(early, read) == 0) {
        early.push_back(read);
      }
    }
  }
  for (Instruction* read : early) {
    read->ReplaceAllUsesWith(Builder(read).Op(Opcode::kOptBarrier, read->shape(), {read}));
  }
  return !early.empty();
}

}  // namespace ferry
