#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ferry/runtime/device/stream.h"

namespace ferry {

using HostWork = absl::FunctionRef<absl::Status(absl::Span<void* const> inputs,
                                                absl::Span<void* const> outputs)>;

// Waits for the stream, and does `work` on this thread with addresses that the CPU can reach: those
// of copies, for a GPU's memory. An output that has an input's memory gets that input's address.
absl::Status RunOnHostNow(Stream& stream, absl::Span<const DeviceMemory> inputs,
                          absl::Span<const DeviceMemory> outputs, HostWork work);

}  // namespace ferry
