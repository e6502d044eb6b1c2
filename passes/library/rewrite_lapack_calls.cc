#include "ferry/passes/library/rewrite_lapack_calls.h"

#include <utility>

#include "ferry/ir/builder.h"
#include "ferry/ir/lapack_calls.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

Dims SwapOfLastTwo(int64_t rank) {
  Dims order = Sequence(rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

// cuSOLVER decomposes only matrices that are not wide. The transpose has the same singular values,
// and the same vectors with left and right exchanged.
bool DecomposesTranspose(const LapackDescriptor& call, const Target& target) {
  return (call.routine == LapackRoutine::kGesdd || call.routine == LapackRoutine::kGesvd) &&
         call.m < call.n && target.uses_gpu_kernels();
}

Instruction* Rewrite(const Instruction& original, const LapackDescriptor& call, bool is_flipped) {
  constexpr int64_t kLeftVectors = 2;
  constexpr int64_t kRightVectors = 3;
  Builder b(&original);
  const LapackSignature signature = SignatureOf(call);
  const auto swaps = [&](const Shape& member) { return member.rank() == 2 && !is_flipped; };

  std::vector<Instruction*> operands;
  for (Instruction* operand : original.operands()) {
    const bool is_swapped = swaps(signature.operands[operands.size()]);
    operands.push_back(is_swapped ? b.Transpose(operand, SwapOfLastTwo(operand->shape().rank()))
                                  : operand);
  }
  std::vector<Shape> shapes = original.shape().Leaves();
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!swaps(signature.results[i])) continue;
    shapes[i] = shapes[i].WithDims(Permute(shapes[i].dims(), SwapOfLastTwo(shapes[i].rank())));
  }
  if (is_flipped) std::swap(shapes[kLeftVectors], shapes[kRightVectors]);

  CustomCallAttrs attrs = {Cat(kTransposedPrefix, original.attrs<CustomCallAttrs>().target)};
  for (const auto& [operand, result] : signature.in_place) {
    if (shapes[result].byte_size() == 0) continue;
    attrs.aliases.push_back({.output = {result}, .operand = operand});
  }
  Instruction* made = b.Op(Opcode::kCustomCall, Shape::Tuple(shapes), operands, std::move(attrs));
  for (const RawAttribute& attribute : original.raw_attributes()) {
    if (attribute.name == "backend_config") made->raw_attributes().push_back(attribute);
  }

  std::vector<Instruction*> results;
  for (int64_t i = 0; i < std::ssize(shapes); ++i) {
    Instruction* result = b.GetTupleElement(made, i);
    results.push_back(swaps(signature.results[i])
                          ? b.Transpose(result, SwapOfLastTwo(shapes[i].rank()))
                          : result);
  }
  if (is_flipped) std::swap(results[kLeftVectors], results[kRightVectors]);
  return original.shape().is_tuple() ? b.Tuple(results) : results[0];
}

}  // namespace

absl::StatusOr<bool> RewriteLapackCalls(Module& module, const CompileOptions& options) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    for (Instruction* step : computation->PostOrder()) {
      if (!IsLapackCall(*step) || IsTransposedLapackCall(*step)) continue;
      FERRY_ASSIGN_OR_RETURN(const LapackDescriptor call, DescribeLapackCall(*step));
      computation->Replace(step, Rewrite(*step, call, DecomposesTranspose(call, options.target)));
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
