// Convolutions: cuDNN's on CUDA, and Ferry's own on the CPU. Thread-safe and stream-ordered.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "ferry/ir/convolution_descriptor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

// In the order of ConvolutionDescriptor::ElementCounts, and aligned to 16 bytes.
struct ConvolutionBuffers {
  DeviceMemory lhs;
  DeviceMemory rhs;
  DeviceMemory result;
  DeviceMemory scratch;  // Of ConvolutionScratchBytes.
};

class ConvolutionLibrary {
 public:
  // Loads the library on first use. The error says which one is missing.
  static absl::StatusOr<ConvolutionLibrary*> Of(Device& device);
  virtual ~ConvolutionLibrary() = default;

  // Fails, with the reason, if the library declines.
  virtual absl::Status Prepare(const ConvolutionDescriptor& convolution) = 0;
  virtual absl::Status Convolve(Stream& stream, const ConvolutionDescriptor& convolution,
                                const ConvolutionBuffers& buffers) = 0;
};

// What a call may use. It needs no library, so that a plan can count it.
int64_t ConvolutionScratchBytes(const ConvolutionDescriptor& convolution, Platform platform);

}  // namespace ferry
