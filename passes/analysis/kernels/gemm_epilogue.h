// The arithmetic after a matrix product that a BLAS can do before it writes the result.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ir/gemm_descriptor.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// result = activation(product + addend + bias), each part optional.
struct Epilogue {
  Instruction* result() const { return members.back(); }

  // Operands first. Nothing else uses the product or a member but the last. Broadcasts of constants
  // and of the bias are not among them.
  Instructions members;
  Instruction* addend = nullptr;  // With the elements of the product, in their order.
  Instruction* bias = nullptr;    // A broadcast along all but the last dimensions.
  GemmActivation activation = GemmActivation::kNone;
};

// The epilogues that `product` has, each longer than the last. They may reshape it. A bias has
// `rows` elements.
std::vector<Epilogue> EpiloguesOf(const Instruction& product, int64_t rows);

}  // namespace ferry
