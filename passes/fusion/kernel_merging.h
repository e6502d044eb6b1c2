// The second half of fusion: kernels that pass each other values, or read the same ones, become
// one.
#pragma once

#include <optional>
#include <vector>

#include "ferry/passes/analysis/kernels/kernel_analysis.h"
#include "ferry/passes/fusion/materialization.h"

namespace ferry {

// Starts from a kernel for each value that `plan` stores, and merges kernels that can sweep one
// domain together. Returns them with producers before their consumers. A merge that only saves a
// launch must leave a kernel whose arrays fit in `room` bytes.
std::vector<KernelBody> MergeKernels(InstructionSpan post_order, const MaterializationPlan& plan,
                                     const Target& target,
                                     std::optional<int64_t> room = std::nullopt);

}  // namespace ferry
