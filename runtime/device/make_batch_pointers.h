// The table of pointers that batched library calls take in place of a stride.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "ferry/runtime/device/kernel_registry.h"

namespace ferry {

struct MakeBatchPointersKernel {
  static constexpr std::string_view kName = "ferry_make_batch_pointers";
  using Signature = void(DevicePtr<std::byte> base, int64_t stride_bytes, int64_t count,
                         DevicePtr<std::byte*> out);
};

// Sets out[i] = base + i * stride_bytes for 0 <= i < count, in order on `stream` and with no wait.
// `base` is never read.
absl::Status MakeBatchPointers(Stream& stream, DeviceMemory base, int64_t stride_bytes,
                               int64_t count, DeviceMemory out);

// Loads the kernel now, which the first MakeBatchPointers on `device` would otherwise do.
absl::Status PrepareMakeBatchPointers(Device& device);

}  // namespace ferry
