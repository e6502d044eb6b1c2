// From a dot on strided views to one BLAS call.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/gemm_descriptor.h"
#include "ferry/ir/instruction.h"
#include "ferry/passes/library/strided_view.h"

namespace ferry {

// The dimensions of an operand that are neither batch nor contracting, in ascending order.
Dims FreeDims(const Instruction& dot, int64_t operand);

// Whether a BLAS can read and write the views as they lie.
bool MapsToGemm(const Instruction& dot, const StridedView& lhs, const StridedView& rhs,
                const StridedView& result);

struct GemmCall {
  struct Factor {
    int64_t operand = 0;  // Of the fusion.
    int64_t offset_bytes = 0;
  };

  GemmDescriptor descriptor;  // Allows TF32 if the dot's precision does.
  Factor a;
  Factor b;
};

// The call that a kGemm fusion stands for. Unset if its body is not as rewrite-dots makes them.
std::optional<GemmCall> GemmCallOf(const Instruction& fusion);

}  // namespace ferry
