// From a dot on strided views to one BLAS call.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/ir/gemm_descriptor.h"
#include "ferry/ir/instruction.h"
#include "ferry/passes/analysis/kernels/strided_view.h"

namespace ferry {

// The dimensions of an operand that are neither batch nor contracting, in ascending order.
Dims FreeDims(const Instruction& dot, int64_t operand);
// Where the first of those lies in the result.
int64_t FirstResultDim(const Instruction& dot, int64_t operand);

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
  std::optional<int64_t> addend;  // Operands of the fusion too.
  std::optional<int64_t> bias;
};

bool IsGemm(const Instruction& step);  // A kGemm fusion.

// A frontend attribute that gives a kGemm fusion to the code generator instead of a BLAS.
inline constexpr std::string_view kGeneratedGemm = "ferry_generated_gemm";

// The call that a kGemm fusion stands for. Fails if its body is not as rewrite-dots and
// fuse-epilogues make them.
absl::StatusOr<GemmCall> GemmCallOf(const Instruction& fusion);

}  // namespace ferry
