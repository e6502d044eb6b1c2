#include "ferry/passes/library/rewrite_dots.h"

#include <algorithm>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/kernels/blas_types.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/library/dot_transposes.h"
#include "ferry/passes/library/gemm_fusion.h"

namespace ferry {
namespace {

// Returns the dot that does the work, which may be `dot` itself.
Instruction& ConvertToBlasTypes(Instruction& dot) {
  const ElementType factor = BlasFactorType(dot);
  const ElementType result = dot.shape().type();
  Builder b(&dot);
  dot.SetOperands({b.Convert(dot.operand(0), factor), b.Convert(dot.operand(1), factor)});
  if (result == factor || result == BlasSumType(dot)) return dot;
  Instruction* wide =
      b.Op(Opcode::kDot, dot.shape().WithType(BlasSumType(dot)), dot.operands(), dot.attributes());
  dot.parent()->Replace(&dot, b.Convert(wide, result));
  return *wide;
}

int64_t SizeOf(const Instruction& dot, int64_t operand, DimSpan dims) {
  return Product(Permute(dot.operand(operand)->shape().dims(), dims));
}

bool IsDegenerate(const Instruction& dot) {
  return SizeOf(dot, 0, FreeDims(dot, 0)) == 1 || SizeOf(dot, 1, FreeDims(dot, 1)) == 1 ||
         SizeOf(dot, 0, dot.attrs<DotAttrs>().lhs_contracting) == 1;
}

// For each dimension of an operand, its place among the result's dimensions followed by the
// contracting ones.
Dims LoopNumbers(const Instruction& dot, int64_t operand) {
  const auto& attrs = dot.attrs<DotAttrs>();
  Dims loops(dot.operand(operand)->shape().rank());
  int64_t next = 0;
  for (const int64_t dim : operand == 0 ? attrs.lhs_batch : attrs.rhs_batch) loops[dim] = next++;
  if (operand == 1) next += std::ssize(FreeDims(dot, 0));
  for (const int64_t dim : FreeDims(dot, operand)) loops[dim] = next++;
  next = dot.shape().rank();
  for (const int64_t dim : operand == 0 ? attrs.lhs_contracting : attrs.rhs_contracting) {
    loops[dim] = next++;
  }
  return loops;
}

Dims SortingPermutation(DimSpan keys) {
  Dims order = Sequence(std::ssize(keys));
  std::ranges::sort(order, {}, [&](int64_t i) { return keys[i]; });
  return order;
}

// The loops, outermost first, in the order of the largest array, which then needs no transpose.
Dims LoopOrder(const Instruction& dot) {
  const auto size = [](const Instruction* x) { return x->shape().element_count(); };
  const int64_t larger = size(dot.operand(0)) >= size(dot.operand(1)) ? 0 : 1;
  Dims order = size(&dot) > size(dot.operand(larger)) ? Sequence(dot.shape().rank())
                                                      : LoopNumbers(dot, larger);
  const int64_t count = dot.shape().rank() + std::ssize(dot.attrs<DotAttrs>().lhs_contracting);
  for (const int64_t loop : OtherDims(count, order)) order.push_back(loop);
  return order;
}

Instruction* MultiplyAndReduce(const Instruction& dot) {
  Builder b(&dot);
  const ElementType type = BlasSumType(dot);
  const Dims order = LoopOrder(dot);
  Dims sizes = dot.shape().dims();
  for (const int64_t dim : dot.attrs<DotAttrs>().lhs_contracting) {
    sizes.push_back(dot.operand(0)->shape().dim(dim));
  }
  const Dims positions = InversePermutation(order);
  const auto spread = [&](int64_t operand) {
    const Dims dimensions = Permute(positions, LoopNumbers(dot, operand));
    const Dims ascending = SortingPermutation(dimensions);
    Instruction* x = b.Transpose(b.Convert(dot.operand(operand), type), ascending);
    return x->shape().rank() == order.size()
               ? x
               : b.Broadcast(x, Permute(sizes, order), Permute(dimensions, ascending));
  };
  Instruction* lhs = spread(0);
  Instruction* sum = b.Binary(Opcode::kMultiply, lhs, spread(1));
  Dims reduced(positions.begin() + dot.shape().rank(), positions.end());
  std::ranges::sort(reduced);
  if (!reduced.empty()) sum = b.Reduce(Opcode::kAdd, sum, b.Integer(0, type), reduced);
  const Dims kept = Permute(order, OtherDims(std::ssize(order), reduced));
  return b.Convert(b.Transpose(sum, InversePermutation(kept)), dot.shape().type());
}

// Without a BLAS the CPU has only the loop emitter, which takes a dot as it is.
bool RewriteMatrixProduct(Instruction& dot, const CompileOptions& options) {
  if (!options.use_blas && !options.target.uses_gpu_kernels()) return false;
  if (options.use_blas) WidenMissingFactorType(dot, options.target);
  Instruction* fusion = FuseGemm(ConvertToBlasTypes(MoveTransposesToSmallerSide(dot)));
  if (fusion != nullptr && !options.use_blas) fusion->SetFrontendAttribute(kGeneratedGemm, "true");
  return fusion != nullptr;
}

bool RewriteDot(Instruction& dot, const CompileOptions& options) {
  const ElementType type = dot.shape().type();
  if ((!IsFloat(type) && !IsComplex(type)) || HasEmptyArray(dot)) return false;
  if (!IsDegenerate(dot)) return RewriteMatrixProduct(dot, options);
  dot.parent()->Replace(&dot, MultiplyAndReduce(dot));
  return true;
}

}  // namespace

absl::StatusOr<bool> RewriteDots(Module& module, const CompileOptions& options) {
  bool changed = false;
  for (const Computation* computation : module.ControlFlowComputations()) {
    // Producers first: a transpose that a result absorbs is gone for all of its users.
    for (Instruction* instruction : computation->PostOrder()) {
      if (instruction->removed() || !IsOnDevice(*instruction, Opcode::kDot)) continue;
      changed |= RewriteDot(*instruction, options);
    }
  }
  return changed;
}

}  // namespace ferry
