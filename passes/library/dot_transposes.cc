#include "ferry/passes/library/dot_transposes.h"

#include <algorithm>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/queries.h"

namespace ferry {
namespace {

constexpr int64_t kMuchLarger = 4;

bool IsMuchLarger(const Instruction& large, const Instruction& small) {
  return large.shape().element_count() >= kMuchLarger * small.shape().element_count();
}

// The same product, with that operand's free dimensions in the order of `keys`. Whatever uses the
// old one gets a transpose of it.
Instruction& WithFreeDimsSorted(Instruction& dot, int64_t operand, DimSpan keys) {
  if (std::ranges::is_sorted(keys)) return dot;
  const Dims free = FreeDims(dot, operand);
  Dims order = Sequence(std::ssize(keys));
  std::ranges::sort(order, {}, [&](int64_t i) { return keys[i]; });
  Dims of_operand = Sequence(dot.operand(operand)->shape().rank());
  Dims of_result = Sequence(dot.shape().rank());
  const int64_t first = FirstResultDim(dot, operand);
  for (size_t i = 0; i < free.size(); ++i) {
    of_operand[free[i]] = free[order[i]];
    of_result[first + i] = first + order[i];
  }
  Builder b(&dot);
  const auto transpose = [&](Instruction* x, DimSpan permutation) {
    if (!IsOnDevice(*x, Opcode::kTranspose)) return b.Transpose(x, permutation);
    return b.Transpose(x->operand(0), Permute(x->dimensions(), permutation));
  };
  Instructions operands = dot.operands();
  operands[operand] = transpose(operands[operand], of_operand);
  Instruction* sorted = dot.parent()->AddClone(dot, operands);
  sorted->mutable_shape() = dot.shape().WithDims(Permute(dot.shape().dims(), of_result));
  Instruction* restored = b.Transpose(sorted, InversePermutation(of_result));
  Computation& computation = *dot.parent();
  dot.ReplaceAllUsesWith(restored);
  computation.RemoveIfDead(&dot);
  for (Instruction* user : Instructions(restored->users())) {
    if (IsOnDevice(*user, Opcode::kTranspose)) {
      computation.Replace(user, transpose(restored, user->dimensions()));
    }
  }
  computation.RemoveIfDead(restored);
  return *sorted;
}

}  // namespace

Instruction& MoveTransposesToSmallerSide(Instruction& original) {
  Instruction* dot = &original;
  if (!dot->control_predecessors().empty() || !dot->control_successors().empty()) return *dot;
  for (const int64_t operand : {0, 1}) {
    const Instruction& input = *dot->operand(operand);
    const Dims free = FreeDims(*dot, operand);
    if (IsOnDevice(input, Opcode::kTranspose) && IsMuchLarger(input, *dot)) {
      dot = &WithFreeDimsSorted(*dot, operand, Permute(input.dimensions(), free));
    } else if (dot->users().size() == 1 && IsOnDevice(*dot->users()[0], Opcode::kTranspose) &&
               IsMuchLarger(*dot, input)) {
      const Dims places = InversePermutation(dot->users()[0]->dimensions());
      dot = &WithFreeDimsSorted(
          *dot, operand, DimSpan(places).subspan(FirstResultDim(*dot, operand), free.size()));
    }
  }
  return *dot;
}

}  // namespace ferry
