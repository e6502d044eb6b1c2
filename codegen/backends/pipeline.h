// From the builder's kernels to code. Threads may compile different kernels at once.
#pragma once

#include <cstdint>
#include <string>

#include "ferry/codegen/backends/backend.h"
#include "ferry/codegen/mlir/kernel_builder.h"

namespace ferry {

struct WholeLoop;

enum class Stage : uint8_t { kOptimizedLlvm, kMachineCode };

// `kernels` index b.kernels(). Machine code is PTX, an AMD code object or a CPU object file.
absl::StatusOr<std::string> CompileKernels(const Backend& backend, KernelBuilder& b,
                                           absl::Span<const int64_t> kernels, Stage stage);

// Likewise for one loop on the CPU.
absl::StatusOr<std::string> CompileLoop(const Backend& backend, KernelBuilder& b,
                                        const WholeLoop& loop, Stage stage);

// LLVM and MLIR end the process when an allocation fails, so ask before giving them work.
absl::Status CheckRoomForLlvm(int64_t operations);

}  // namespace ferry
