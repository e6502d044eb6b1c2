// Attention and convolutions through cuDNN, with a plan for each distinct call.
#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/runtime/platforms/cuda/cudnn_graphs.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kBookkeepingBytes = 64 * kKiB;  // Semaphores, tables of offsets and alignment.

// Remembers refusals too, since finding one can take as long as building a plan.
template <typename Descriptor, int64_t (*kScratchBytes)(const Descriptor&)>
class PlanCache {
 public:
  explicit PlanCache(Cudnn& cudnn) : cudnn_(cudnn) {}

  absl::StatusOr<CudnnPlan*> Find(const Descriptor& call) {
    const std::scoped_lock lock(mutex_);
    auto found = plans_.find(call);
    if (found == plans_.end()) {
      found = plans_.emplace(call, cudnn_.Plan(call, kScratchBytes(call))).first;
    }
    if (!found->second.ok()) return found->second.status();
    return found->second->get();
  }

 private:
  Cudnn& cudnn_;
  std::mutex mutex_;
  std::map<Descriptor, absl::StatusOr<std::unique_ptr<CudnnPlan>>> plans_;
};

class CudaDnn final : public AttentionLibrary, public ConvolutionLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<CudaDnn>> Create(Device& device) {
    FERRY_ASSIGN_OR_RETURN(Cudnn * cudnn, device.State<Cudnn>());
    return std::make_unique<CudaDnn>(*cudnn);
  }
  explicit CudaDnn(Cudnn& cudnn) : attentions_(cudnn), convolutions_(cudnn) {}

  absl::Status Prepare(const AttentionDescriptor& attention) override {
    return attentions_.Find(attention).status();
  }

  absl::Status Attend(Stream& stream, const AttentionDescriptor& attention,
                      const AttentionBuffers& buffers) override {
    FERRY_ASSIGN_OR_RETURN(CudnnPlan * plan, attentions_.Find(attention));
    const AttentionOperands<DeviceMemory>& in = buffers.operands;
    std::array<void*, kCudnnValueGradient + 1> arrays = {};
    arrays[kCudnnQuery] = in.query.data;
    arrays[kCudnnKey] = in.key.data;
    arrays[kCudnnValue] = in.value.data;
    arrays[kCudnnOutput] = in.output.data;
    arrays[kCudnnStatistics] = in.statistics.data;
    if (attention.bias) arrays[kCudnnBias] = in.bias.data;
    if (attention.is_gradient) {
      arrays[kCudnnOutputGradient] = in.output_gradient.data;
      arrays[kCudnnQueryGradient] = buffers.query_gradient.data;
      arrays[kCudnnKeyGradient] = buffers.key_gradient.data;
      arrays[kCudnnValueGradient] = buffers.value_gradient.data;
    } else {
      // cuDNN's log-sum-exp is the first of the two terms.
      const int64_t half = attention.row_count() * kFloatBytes;
      FERRY_RETURN_IF_ERROR(stream.Fill(in.statistics.Part(half, half), 0));
    }
    return plan->Enqueue(stream, arrays, buffers.scratch);
  }

  absl::Status Prepare(const ConvolutionDescriptor& convolution) override {
    return convolutions_.Find(convolution).status();
  }

  absl::Status Convolve(Stream& stream, const ConvolutionDescriptor& convolution,
                        const ConvolutionBuffers& buffers) override {
    FERRY_ASSIGN_OR_RETURN(CudnnPlan * plan, convolutions_.Find(convolution));
    return plan->Enqueue(stream, {buffers.lhs.data, buffers.rhs.data, buffers.result.data},
                         buffers.scratch);
  }

 private:
  PlanCache<AttentionDescriptor, CudaAttentionScratchBytes> attentions_;
  PlanCache<ConvolutionDescriptor, CudaConvolutionScratchBytes> convolutions_;
};

}  // namespace

absl::StatusOr<AttentionLibrary*> CudaAttentionLibrary(Device& device) {
  return device.State<CudaDnn>();
}

absl::StatusOr<ConvolutionLibrary*> CudaConvolutionLibrary(Device& device) {
  return device.State<CudaDnn>();
}

// These follow what cuDNN 9.19 asks for on an H100, with room for kernels that pad to their blocks.
int64_t CudaAttentionScratchBytes(const AttentionDescriptor& attention) {
  constexpr int64_t kRowBlock = 128;
  constexpr int64_t kFeatureBlock = 64;
  const int64_t head_size = RoundUp(attention.head_size, kFeatureBlock);
  const int64_t value_size = RoundUp(attention.value_size, kFeatureBlock);
  if (!attention.is_gradient) {
    // With few queries, a kernel divides the keys, and keeps an output and statistics for each
    // part.
    constexpr int64_t kMostParts = 64;
    const int64_t parts = attention.queries < kRowBlock ? kMostParts : 0;
    const int64_t bytes = parts * attention.row_count() * (value_size + 2) * kFloatBytes;
    return kBookkeepingBytes + std::min(bytes, 16 * kMiB);
  }
  // dQ and a row's statistics in f32, and where heads are grouped, each one's own dK and dV.
  int64_t bytes = RoundUp(attention.queries, kRowBlock) * (head_size + 3) * kFloatBytes;
  if (attention.group_size() > 1) {
    bytes +=
        RoundUp(attention.keys, kRowBlock) * (head_size + value_size) * ByteWidth(attention.type);
  }
  return kBookkeepingBytes + attention.batch * attention.heads * bytes;
}

// Kernels use it for a rearranged filter and for partial sums. With less, cuDNN picks another.
int64_t CudaConvolutionScratchBytes(const ConvolutionDescriptor& convolution) {
  const int64_t kernel_bytes = convolution.kernel_elements() * kFloatBytes;
  const int64_t image_bytes =
      (convolution.input_elements() + convolution.output_elements()) * kFloatBytes;
  return kBookkeepingBytes + 2 * kernel_bytes + std::min(image_bytes, 64 * kMiB);
}

}  // namespace ferry
