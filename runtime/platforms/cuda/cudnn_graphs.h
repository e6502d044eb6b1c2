// cuDNN's plans, behind an interface that needs none of NVIDIA's headers.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/ir/attention_descriptor.h"
#include "ferry/ir/convolution_descriptor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

// The order of an attention plan's arrays. A convolution's are its operands and its result.
enum CudnnAttentionArray : uint8_t {
  kCudnnQuery,
  kCudnnKey,
  kCudnnValue,
  kCudnnBias,
  kCudnnOutput,
  kCudnnStatistics,
  kCudnnOutputGradient,
  kCudnnQueryGradient,
  kCudnnKeyGradient,
  kCudnnValueGradient,
};

class CudnnPlan {
 public:
  virtual ~CudnnPlan() = default;
  virtual int64_t scratch_bytes() const = 0;
  // Arrays that the plan lacks are null. Thread-safe.
  virtual absl::Status Enqueue(Stream& stream, absl::Span<void* const> arrays,
                               DeviceMemory scratch) = 0;
};

// The library as one device uses it. Thread-safe, and must outlive its plans.
class Cudnn {
 public:
  static absl::StatusOr<std::unique_ptr<Cudnn>> Create(Device& device);
  // Plans with no card at hand, for one that `properties` describes in cuDNN's JSON, and whose
  // architecture is a number such as 90. Those plans cannot run. Needs cuDNN 9.8.
  static absl::StatusOr<std::unique_ptr<Cudnn>> ForAbsentCard(std::string_view properties,
                                                              int architecture);
  virtual ~Cudnn() = default;

  // The plan that cuDNN's heuristics rank first, of those that need at most `scratch_bytes`.
  virtual absl::StatusOr<std::unique_ptr<CudnnPlan>> Plan(const AttentionDescriptor& attention,
                                                          int64_t scratch_bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<CudnnPlan>> Plan(const ConvolutionDescriptor& convolution,
                                                          int64_t scratch_bytes) = 0;
};

}  // namespace ferry
