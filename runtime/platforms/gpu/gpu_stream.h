// Streams and events over those of a GPU's driver.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/stream.h"

namespace ferry::gpu {

class GpuDevice;

// An owned handle is destroyed with the stream.
std::unique_ptr<Stream> MakeGpuStream(GpuDevice& device, void* handle, bool owned);
absl::StatusOr<std::unique_ptr<Event>> MakeGpuEvent(GpuDevice& device, bool for_timing);

}  // namespace ferry::gpu
