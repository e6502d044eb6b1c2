// From the builder's kernels to the images that a device loads.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "ferry/codegen/backends/backend.h"
#include "ferry/codegen/mlir/kernel_builder.h"
#include "ferry/codegen/whole_loop.h"

namespace ferry {

// Compiles all the builder's kernels in parallel, into a few images of like size, and an image
// for each of `loops`.
absl::StatusOr<std::vector<KernelImage>> CompileImages(const Backend& backend, KernelBuilder& b,
                                                       absl::Span<const WholeLoop> loops = {});

// Makes images that have only their names and code ready for a device to load.
absl::StatusOr<std::vector<KernelImage>> FinishImages(const Backend& backend,
                                                      std::vector<KernelImage> images);

}  // namespace ferry
