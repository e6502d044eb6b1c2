#include "ferry/passes/analysis/buffers/in_place.h"

#include <algorithm>

#include "ferry/ir/computation.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/kernels/kernel_analysis.h"

namespace ferry {
namespace {

bool IsIndexedKernel(const Instruction& step) {
  if (step.Is(Opcode::kFusion)) return step.attrs<FusionAttrs>().kind != FusionKind::kGemm;
  return HasIndexedForm(step);
}

// Counts the leaves of operands, which only a custom call may have several of.
std::optional<int64_t> AliasedOperand(const Instruction& call, int64_t output) {
  for (const OutputAlias& alias : call.attrs<CustomCallAttrs>().aliases) {
    const int64_t within = output - call.shape().LeafNumber(alias.output);
    if (within < 0 || within >= call.shape().at(alias.output).leaf_count()) continue;
    int64_t leaf = call.operand(alias.operand)->shape().LeafNumber(alias.operand_index) + within;
    for (int64_t i = 0; i < alias.operand; ++i) leaf += call.operand(i)->shape().leaf_count();
    return leaf;
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> UpdatedOperand(const Instruction& step, int64_t output) {
  switch (step.opcode()) {
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kScatter:
    case Opcode::kSort:
      return output;
    case Opcode::kTriangularSolve:
      return 1;
    case Opcode::kCustomCall:
      return AliasedOperand(step, output);
    case Opcode::kFusion: {
      const Instruction& root = *step.callee()->root();
      if (!root.Is(Opcode::kDynamicUpdateSlice) || !root.operand(0)->Is(Opcode::kParameter)) break;
      return root.operand(0)->parameter_number();
    }
    default:
      break;
  }
  return std::nullopt;
}

bool MayOverwriteOperand(const Instruction& step, int64_t output, int64_t operand) {
  if (const std::optional<int64_t> updated = UpdatedOperand(step, output)) {
    return *updated == operand;
  }
  if (IsGemm(step)) {
    const absl::StatusOr<GemmCall> call = GemmCallOf(step);
    return call.ok() && call->addend == operand &&
           std::ranges::count(step.operands(), step.operand(operand)) == 1;
  }
  if (!IsIndexedKernel(step)) return false;
  const Shape written = step.shape().is_tuple() ? step.shape().element(output) : step.shape();
  const Shape& read = step.operand(operand)->shape();
  if (!read.is_array() || read.byte_size() != written.byte_size() ||
      read.element_count() != written.element_count()) {
    return false;
  }
  // Every emitter has a thread finish reading at a position before it writes any output there.
  const KernelBody body = KernelBody::Of(step);
  const std::optional<KernelAnalysis> kernel = AnalyzeKernel(body);
  if (!kernel || written.element_count() != kernel->element_count) return false;
  for (int64_t i = 0; i < step.operand_count(); ++i) {
    if (step.operand(i) == step.operand(operand) &&
        (kernel->UseOf(*body.inputs[i]).access & ~kAtElement) != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace ferry
