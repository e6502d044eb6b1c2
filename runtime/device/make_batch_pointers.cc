#include "ferry/runtime/device/make_batch_pointers.h"

#include <memory>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

struct LoadedKernel {
  static absl::StatusOr<std::unique_ptr<LoadedKernel>> Create(Device& device) {
    FERRY_ASSIGN_OR_RETURN(auto kernel,
                           KernelRegistry::Global().Load<MakeBatchPointersKernel>(device));
    return std::make_unique<LoadedKernel>(LoadedKernel{std::move(kernel)});
  }

  KernelFor<MakeBatchPointersKernel> kernel;
};

}  // namespace

absl::Status MakeBatchPointers(Stream& stream, DeviceMemory base, int64_t stride_bytes,
                               int64_t count, DeviceMemory out) {
  const int64_t capacity = out.size / int64_t{sizeof(void*)};
  if (count < 0 || count > capacity) {
    return absl::InvalidArgumentError(
        Cat("cannot write ", count, " batch pointers to a table with room for ", capacity));
  }
  if (count == 0) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(const LoadedKernel* loaded, stream.device().State<LoadedKernel>());
  return loaded->kernel.Launch(stream, count, DevicePtr<std::byte>(base), stride_bytes, count,
                               DevicePtr<std::byte*>(out));
}

absl::Status PrepareMakeBatchPointers(Device& device) {
  return device.State<LoadedKernel>().status();
}

}  // namespace ferry
