// What the wrappers of NVIDIA's and AMD's libraries share.
#pragma once

#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/library/vendor_api.h"

namespace ferry::vendor {

struct Destroyer {
  void operator()(Handle handle) const {
    device->WarnIfError(Check(destroy(handle), "destroying a library's handle"));
  }
  Device* device = nullptr;
  Destroy* destroy = nullptr;
};

using OwnedHandle = std::unique_ptr<void, Destroyer>;

template <typename... Parameters, typename... Arguments>
absl::StatusOr<OwnedHandle> CreateHandle(Device& device, std::string_view call,
                                         Code (*create)(Handle*, Parameters...), Destroy* destroy,
                                         Arguments... arguments) {
  Handle handle = nullptr;
  FERRY_RETURN_IF_ERROR(Check(create(&handle, arguments...), call));
  return OwnedHandle(handle, {&device, destroy});
}

// Lends `enqueue` pooled memory, for work areas whose size only the library knows.
inline absl::Status WithWorkArea(Stream& stream, int64_t bytes,
                                 absl::FunctionRef<absl::Status(void* work)> enqueue) {
  if (bytes == 0) return enqueue(nullptr);
  MemoryPool& pool = stream.device().default_pool(MemorySpace::kDevice);
  FERRY_ASSIGN_OR_RETURN(const DeviceMemory work, pool.Allocate(bytes, stream));
  absl::Status status = enqueue(work.data);
  status.Update(pool.Free(work, stream));
  return status;
}

}  // namespace ferry::vendor
