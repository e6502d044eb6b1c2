// Row and column reductions on the CPU.
#pragma once

#include "ferry/codegen/emitters/row_program.h"

namespace ferry {

// Into how many pieces the rows of `step` must be cut to give every core of `target` a task.
int64_t CpuRowPieces(const AnalyzedStep& step, const Target& target);

KernelLaunch EmitCpuReduction(KernelBuilder& b, const ReductionPass& pass,
                              absl::Span<const SharedBuffer> shared);

}  // namespace ferry
