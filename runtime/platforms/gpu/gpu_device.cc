#include "ferry/runtime/platforms/gpu/gpu_device.h"

#include <utility>

#include "ferry/runtime/memory/system_memory.h"
#include "ferry/runtime/platforms/gpu/driver_pool.h"
#include "ferry/runtime/platforms/gpu/gpu_kernel.h"
#include "ferry/runtime/platforms/gpu/gpu_stream.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/strings.h"

namespace ferry::gpu {
namespace {

struct MemoryInfo {
  size_t free = 0;
  size_t total = 0;
};

absl::StatusOr<MemoryInfo> QueryMemory(const Driver& driver) {
  MemoryInfo info;
  FERRY_RETURN_IF_ERROR(driver.Call(driver.api().memory_info, &info.free, &info.total));
  return info;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> GpuDevice::Open(std::unique_ptr<Driver> driver) {
  FERRY_ASSIGN_OR_RETURN(const MemoryInfo memory, QueryMemory(*driver));
  std::unique_ptr<GpuDevice> device(
      new GpuDevice(std::move(driver), static_cast<int64_t>(memory.total)));
  FERRY_RETURN_IF_ERROR(device->StartUp());
  return device;
}

// What the default pool keeps idle counts as free, since the next run can have it.
absl::StatusOr<std::optional<int64_t>> GpuDevice::FreeMemory() {
  FERRY_ASSIGN_OR_RETURN(const MemoryInfo memory, QueryMemory(*driver_));
  FERRY_ASSIGN_OR_RETURN(const PoolCounters pool, default_pool(MemorySpace::kDevice).Counters());
  return static_cast<int64_t>(memory.free) + pool.reserved - pool.used;
}

absl::StatusOr<std::unique_ptr<Stream>> GpuDevice::CreateStream() {
  void* handle = nullptr;
  FERRY_RETURN_IF_ERROR(driver_->Call(api().stream_create, &handle, kStreamNonBlocking));
  return MakeGpuStream(*this, handle, /*owned=*/true);
}

absl::StatusOr<std::unique_ptr<Stream>> GpuDevice::WrapStream(void* native_handle) {
  return MakeGpuStream(*this, native_handle, /*owned=*/false);
}

absl::StatusOr<std::unique_ptr<Event>> GpuDevice::CreateEvent(bool for_timing) {
  return MakeGpuEvent(*this, for_timing);
}

absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> GpuDevice::Load(const KernelImage& image) {
  return LoadGpuKernels(*this, image);
}

absl::StatusOr<bool> GpuDevice::IsPinned(void* host_address) const {
  if (allocations().From(host_address)) return !pageable_.From(host_address).has_value();
  return driver_->IsPinned(host_address);
}

int64_t GpuDevice::Capacity(MemorySpace space) const {
  return space == MemorySpace::kDevice ? capacity_ : PhysicalMemoryBytes();
}

absl::StatusOr<void*> GpuDevice::Obtain(int64_t bytes, MemorySpace space, Attempt attempt) {
  if (space == MemorySpace::kHost) return ObtainHostMemory(bytes, attempt);
  void* data = nullptr;
  FERRY_ASSIGN_OR_RETURN(const bool obtained,
                         driver_->Try(Result::kOutOfMemory, api().device_alloc, &data, bytes));
  return obtained ? data : nullptr;
}

absl::StatusOr<void*> GpuDevice::Pin(int64_t bytes) {
  const bool is_large = bytes >= kHugePageSize;
  if (is_large && bytes > PinnableMemoryBytes()) {
    return absl::ResourceExhaustedError("that would leave the system too little");
  }
  void* data =
      is_large && driver_->capabilities().registers_in_place ? RegisterHugePages(bytes) : nullptr;
  if (data != nullptr) return data;
  FERRY_RETURN_IF_ERROR(driver_->Call(api().host_alloc, &data, bytes, kHostPortableAndMapped));
  return data;
}

void* GpuDevice::ObtainHostMemory(int64_t bytes, Attempt attempt) {
  const absl::StatusOr<void*> pinned = Pin(bytes);
  if (pinned.ok()) return *pinned;
  if (attempt == Attempt::kFirst) return nullptr;

  void* data = AllocateSystemMemory(bytes);
  if (data == nullptr) return nullptr;
  pageable_.Add({data, bytes, MemorySpace::kHost});
  Warn(Cat("could not pin ", FormatByteSize(bytes),
           " of host memory, so its transfers are slower and overlap nothing: ",
           pinned.status().message()));
  return data;
}

// Unlike the driver, this asks for huge pages, and has all cores fault them in and clear them.
void* GpuDevice::RegisterHugePages(int64_t bytes) {
  void* data = AllocateSystemMemory(bytes);
  if (data == nullptr) return nullptr;
  TouchPages(data, bytes);
  if (!driver_->Call(api().host_register, data, bytes, kHostPortableAndMapped).ok()) {
    FreeSystemMemory(data, bytes);
    return nullptr;
  }
  registered_.Add({data, bytes, MemorySpace::kHost});
  return data;
}

absl::Status GpuDevice::Release(DeviceMemory memory) {
  if (memory.space == MemorySpace::kDevice) return driver_->Call(api().device_free, memory.data);
  if (registered_.Remove(memory)) {
    FERRY_RETURN_IF_ERROR(driver_->Call(api().host_unregister, memory.data));
  } else if (!pageable_.Remove(memory)) {
    return driver_->Call(api().host_free, memory.data);
  }
  FreeSystemMemory(memory.data, memory.size);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<TrackedPool>> GpuDevice::MakePool(MemorySpace space,
                                                                 const PoolOptions& options) {
  const Capabilities& can = driver_->capabilities();
  const bool supported = options.maximum_size == 0 ? can.has_pools : can.has_capped_pools;
  if (supported && space == MemorySpace::kDevice && !options.wrapped) {
    return MakeDriverPool(*this, options);
  }
  return PoolingDevice::MakePool(space, options);
}

}  // namespace ferry::gpu
