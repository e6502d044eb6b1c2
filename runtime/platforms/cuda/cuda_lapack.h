// LU, QR, Hermitian eigenvalues and singular values through cuSOLVER, one matrix at a time.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ferry/ir/lapack_descriptor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

bool CusolverTakes(const LapackDescriptor& call);
absl::Status PrepareCusolver(Device& device);
absl::Status RunCusolver(Stream& stream, const LapackDescriptor& call,
                         absl::Span<const DeviceMemory> operands,
                         absl::Span<const DeviceMemory> results);

}  // namespace ferry
