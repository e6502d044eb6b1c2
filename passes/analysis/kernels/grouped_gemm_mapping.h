// From a ragged-dot to the products that a BLAS runs for it.
#pragma once

#include <optional>

#include "ferry/ir/grouped_gemm_descriptor.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// The call that a ragged-dot stands for, with its rhs as A and its lhs as B. Unset unless its types
// and sizes are a BLAS's, its group sizes are s32, and it has one of these forms:
//
//   [b,x,m,k], [g,b,k,n], [b,x,g] -> [b,x,m,n]   with m ragged
//   [b,m,k],   [b,k,n],   [b,g]   -> [g,b,m,n]   with k ragged
//
// A factor's dimensions may be in any order that leaves a side of its matrices minor, and x before
// m.
std::optional<GroupedGemmDescriptor> GroupedGemmOf(const Instruction& op);

}  // namespace ferry
