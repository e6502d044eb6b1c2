// Fused attention: cuDNN's on CUDA, and Ferry's own on the CPU. Thread-safe and stream-ordered.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "ferry/ir/attention.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

// Attention writes `operands.output` and `operands.statistics`, and its gradient reads them.
struct AttentionBuffers {
  AttentionOperands<DeviceMemory> operands;
  DeviceMemory query_gradient;
  DeviceMemory key_gradient;
  DeviceMemory value_gradient;
  DeviceMemory scratch;
};

// No library gives a bias's gradient.
class AttentionLibrary {
 public:
  // Loads the library on first use. The error says which one is missing.
  static absl::StatusOr<AttentionLibrary*> Of(Device& device);
  virtual ~AttentionLibrary() = default;

  // Fails, with the reason, if the library declines.
  virtual absl::Status Prepare(const AttentionDescriptor& attention) = 0;
  virtual absl::Status Attend(Stream& stream, const AttentionDescriptor& attention,
                              const AttentionBuffers& buffers) = 0;
};

// What a call may use. It needs no library, so that a plan can count it.
int64_t AttentionScratchBytes(const AttentionDescriptor& attention, Platform platform);

// On the calling thread and the pool's, with all buffers in host memory.
absl::Status AttendOnCpu(const AttentionDescriptor& attention, const AttentionBuffers& buffers);

}  // namespace ferry
