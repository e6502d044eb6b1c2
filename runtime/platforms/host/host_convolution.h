#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ferry/runtime/library/convolution_library.h"

namespace ferry {

absl::StatusOr<ConvolutionLibrary*> HostConvolutionLibrary(Device& device);

// Follows the kernel's size, and not the images' or the machine's.
int64_t CpuConvolutionScratchBytes(const ConvolutionDescriptor& convolution);

// On the calling thread and the pool's. The result does not depend on how many there are.
absl::Status ConvolveOnCpu(const ConvolutionDescriptor& convolution,
                           const ConvolutionBuffers& buffers);

}  // namespace ferry
