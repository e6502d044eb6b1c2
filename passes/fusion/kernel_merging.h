// The second half of fusion: kernels that pass each other values, or read the same ones, become
// one.
#pragma once

#include <vector>

#include "ferry/passes/fusion/kernel_analysis.h"
#include "ferry/passes/fusion/materialization.h"

namespace ferry {

// Starts from a kernel for each value that `plan` stores, and merges kernels that can sweep one
// domain together. Returns them with producers before their consumers.
std::vector<KernelBody> MergeKernels(InstructionSpan post_order, const MaterializationPlan& plan,
                                     const Target& target);

}  // namespace ferry
