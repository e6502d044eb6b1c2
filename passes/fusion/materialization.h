// The first half of fusion: which values go through memory, and which are recomputed by each kernel
// that needs them.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/instruction.h"
#include "ferry/passes/fusion/boundaries.h"
#include "ferry/passes/target.h"

namespace ferry {

// Bounds on one kernel, for the sake of compile time, registers and the size of a launch.
inline constexpr int64_t kMaxKernelInstructions = 384;
inline constexpr int64_t kMaxKernelBuffers = 64;

struct Materialization {
  // Its fusible users compute it themselves.
  bool inlined = false;
  // Something reads it from memory. A cheap value can be both: a library reads it, say, while
  // kernels would rather recompute it.
  bool stored = true;
  // It is stored by a kernel of its own, rather than by staying the instruction that it is.
  bool roots_kernel = false;
};

using MaterializationPlan = absl::flat_hash_map<const Instruction*, Materialization>;

// Decides for every instruction of a computation, given in post order, by weighing the bytes and
// arithmetic of recomputing it against those of writing it and reading it back.
MaterializationPlan PlanMaterialization(InstructionSpan post_order,
                                        const FusionBoundaries& boundaries,
                                        const Hardware& hardware);

}  // namespace ferry
