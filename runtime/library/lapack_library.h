// LU, QR, eigenvalues and singular values. Thread-safe and stream-ordered.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ferry/ir/lapack_descriptor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

struct LapackLibrary {
  // The device's own if it takes the call, and else the CPU's, for which a GPU's stream waits.
  static const LapackLibrary& For(const Device& device, const LapackDescriptor& call);

  bool (*takes)(const LapackDescriptor& call);
  absl::Status (*prepare)(Device& device, const LapackDescriptor& call);
  absl::Status (*run)(Stream& stream, const LapackDescriptor& call,
                      absl::Span<const DeviceMemory> operands,
                      absl::Span<const DeviceMemory> results);
};

}  // namespace ferry
