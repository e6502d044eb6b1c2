#include "ferry/runtime/platforms/host/host_kernels.h"

#include <algorithm>
#include <cstring>

#include "ferry/runtime/device/make_batch_pointers.h"

namespace ferry {
namespace {

constexpr int64_t kBlockSize = 4096;

template <typename T>
T Argument(void* const* arguments, int index) {
  T value;
  std::memcpy(static_cast<void*>(&value), arguments[index], sizeof(T));
  return value;
}

void MakeBatchPointersOnCpu(void* const* arguments, int64_t begin, int64_t end) {
  const auto base = Argument<uint64_t>(arguments, 0);
  const auto stride = Argument<uint64_t>(arguments, 1);
  const auto count = Argument<int64_t>(arguments, 2);
  auto* out = Argument<uint64_t*>(arguments, 3);
  for (int64_t i = begin * kBlockSize; i < std::min(end * kBlockSize, count); ++i) {
    out[i] = base + i * stride;
  }
}

}  // namespace

absl::Status RegisterHostKernels(KernelRegistry& registry) {
  const KernelSpec spec = {.image = {.format = KernelImage::Format::kCpuFunctions,
                                     .names = {std::string(MakeBatchPointersKernel::kName)},
                                     .functions = {MakeBatchPointersOnCpu}},
                           .block_size = kBlockSize};
  FERRY_RETURN_IF_ERROR(registry.Register<MakeBatchPointersKernel>(Platform::kHost, spec));
  return registry.Register<MakeBatchPointersKernel>(Platform::kSimt, spec);
}

}  // namespace ferry
