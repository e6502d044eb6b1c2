#include "ferry/codegen/emitters/emit.h"

#include "ferry/codegen/emitters/cpu_reduction.h"
#include "ferry/codegen/emitters/gemm.h"
#include "ferry/codegen/emitters/gpu_reduction.h"
#include "ferry/codegen/emitters/loop.h"
#include "ferry/codegen/emitters/scatter.h"
#include "ferry/codegen/emitters/sort.h"
#include "ferry/codegen/emitters/transpose.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

ReductionPass FirstPass(const AnalyzedStep& step, const Target& target) {
  return ReductionPass::First(
      step, target.uses_gpu_kernels() ? GpuRowPieces(step, target) : CpuRowPieces(step, target));
}

KernelPlan EmitReduction(KernelBuilder& b, const AnalyzedStep& step,
                         absl::Span<const SharedBuffer> shared) {
  const auto emit = b.target().uses_gpu_kernels() ? EmitGpuReduction : EmitCpuReduction;
  const ReductionPass first = FirstPass(step, b.target());
  KernelPlan plan = {{emit(b, first, shared)}, first.ScratchBytes()};
  if (first.pieces > 1) plan.launches.push_back(emit(b, first.Second(), shared));
  return plan;
}

}  // namespace

absl::StatusOr<KernelPlan> EmitStep(KernelBuilder& b, const Instruction& step,
                                    absl::Span<const SharedBuffer> shared) {
  if (IsGemm(step)) return EmitGemm(b, step);
  if (step.Is(Opcode::kScatter)) return EmitScatter(b, step);
  if (step.Is(Opcode::kSort)) return EmitSort(b, step);
  FERRY_ASSIGN_OR_RETURN(const AnalyzedStep analyzed, AnalyzedStep::Of(step));
  if (analyzed.analysis.element_count == 0) return KernelPlan{};
  const auto emit = analyzed.analysis.reduces()        ? EmitReduction
                    : analyzed.analysis.heroes.empty() ? EmitLoop
                                                       : EmitTranspose;
  KernelPlan plan = emit(b, analyzed, shared);
  FERRY_RETURN_IF_ERROR(b.status());
  return plan;
}

int64_t StepScratchBytes(const Instruction& step, const Target& target) {
  if (IsGemm(step)) return 0;
  if (step.Is(Opcode::kScatter)) return ScatterScratchBytes(step, target);
  if (step.Is(Opcode::kSort)) return SortScratchBytes(step, target);
  const absl::StatusOr<AnalyzedStep> analyzed = AnalyzedStep::Of(step);
  if (!analyzed.ok() || !analyzed->analysis.reduces()) return 0;
  return FirstPass(*analyzed, target).ScratchBytes();
}

}  // namespace ferry
