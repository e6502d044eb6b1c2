#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "ferry/codegen/backends/backend.h"
#include "ferry/codegen/mlir/kernel_builder.h"

namespace ferry {

// Compiles all the builder's kernels in parallel, into a few images of like size.
absl::StatusOr<std::vector<KernelImage>> CompileImages(const Backend& backend, KernelBuilder& b);

// Makes images that have only their names and code ready for a device to load.
absl::StatusOr<std::vector<KernelImage>> FinishImages(const Backend& backend,
                                                      std::vector<KernelImage> images);

}  // namespace ferry
