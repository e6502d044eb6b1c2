// Tests of a DNN library on the device that it will run on.
#pragma once

#include "absl/status/status.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/library/attention_library.h"
#include "ferry/runtime/library/convolution_library.h"

namespace ferry {

// A call that takes the CPU some milliseconds, with the same types, layouts, windows or kind of
// band, and remainders of sizes. Calls that differ only in bulk have the same one.
AttentionDescriptor SmallInstance(const AttentionDescriptor& attention);
ConvolutionDescriptor SmallInstance(const ConvolutionDescriptor& convolution);

// Runs the call on random arrays, in `library` and on the CPU. The error says where they differ.
absl::Status CompareWithCpu(Device& device, AttentionLibrary& library,
                            const AttentionDescriptor& attention);
absl::Status CompareWithCpu(Device& device, ConvolutionLibrary& library,
                            const ConvolutionDescriptor& convolution);

}  // namespace ferry
