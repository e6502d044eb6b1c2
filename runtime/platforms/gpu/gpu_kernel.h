// Kernels that a GPU's driver has loaded.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/kernel.h"

namespace ferry::gpu {

class GpuDevice;

struct GpuKernel final : Kernel {
  GpuKernel(std::string name, void* function, std::shared_ptr<void> module)
      : name(std::move(name)), function(function), module(std::move(module)) {}

  const std::string name;
  void* const function;
  const std::shared_ptr<void> module;  // Unloaded with its last kernel.
};

absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> LoadGpuKernels(GpuDevice& device,
                                                                    const KernelImage& image);

}  // namespace ferry::gpu
