// Finds out which calls a device's DNN library takes, and can be trusted with.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/passes/library_probe.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/library/attention_library.h"
#include "ferry/runtime/library/convolution_library.h"

namespace ferry {

// Each is called when a program first needs that library.
struct DnnLibraries {
  absl::StatusOr<AttentionLibrary*> (*attention)(Device&) = nullptr;
  absl::StatusOr<ConvolutionLibrary*> (*convolution)(Device&) = nullptr;
};

// Accepts a call if the library prepares it, and gets a small instance of it right. A wrong one is
// also a warning on the device, which must outlive the probe.
std::unique_ptr<LibraryProbe> MakeDnnProbe(Device& device, DnnLibraries libraries);

// A CUDA device's one probe, which declines everything once the device is gone. Null if there is no
// cuDNN, which the first call says in a warning.
absl::StatusOr<std::shared_ptr<LibraryProbe>> CudnnProbeOf(Device& device);

}  // namespace ferry
