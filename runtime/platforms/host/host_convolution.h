// Ferry's own convolutions for the CPU.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ferry/runtime/library/convolution_library.h"

namespace ferry {

absl::StatusOr<ConvolutionLibrary*> HostConvolutionLibrary(Device& device);

// Grows with the kernel. It is bounded for any image, and the same on every machine.
int64_t CpuConvolutionScratchBytes(const ConvolutionDescriptor& convolution);

// On the calling thread and the pool's. The result does not depend on how many there are.
absl::Status ConvolveOnCpu(const ConvolutionDescriptor& convolution,
                           const ConvolutionBuffers& buffers);

}  // namespace ferry
