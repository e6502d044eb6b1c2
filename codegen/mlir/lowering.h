// From the builder's kernels to LLVM IR that suits any target.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ferry/codegen/mlir/kernel_builder.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace ferry {

std::string PrintMlir(KernelBuilder& b);

// A function for each of `kernels`, which index b.kernels(). GPU operations become calls to the
// functions of hooks.h. Threads may lower different kernels at once, each in its own `context`.
absl::StatusOr<std::unique_ptr<llvm::Module>> LowerToLlvm(KernelBuilder& b,
                                                          absl::Span<const int64_t> kernels,
                                                          llvm::LLVMContext& context);

}  // namespace ferry
