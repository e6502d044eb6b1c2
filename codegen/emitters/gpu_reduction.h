// Row and column reductions on a GPU. They differ only in how threads are laid over the array.
#pragma once

#include "ferry/codegen/emitters/row_program.h"

namespace ferry {

// Into how many pieces the rows of `step` must be cut to fill `target`.
int64_t GpuRowPieces(const AnalyzedStep& step, const Target& target);

KernelLaunch EmitGpuReduction(KernelBuilder& b, const ReductionPass& pass,
                              absl::Span<const SharedBuffer> shared);

}  // namespace ferry
