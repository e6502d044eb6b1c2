#include "test/runtime/platforms/fake_cuda.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "ferry/runtime/device/make_batch_pointers.h"
#include "ferry/runtime/memory/block_table.h"
#include "ferry/runtime/platforms/cuda/cuda_driver.h"
#include "ferry/runtime/platforms/gpu/gpu_device.h"

namespace ferry {
namespace {

using gpu::CudaApi;
using gpu::Result;
using PoolHandle = std::shared_ptr<MemoryPool>;

constexpr MemorySpace kDevice = MemorySpace::kDevice;
constexpr MemorySpace kHost = MemorySpace::kHost;
constexpr Result kSuccess = Result::kSuccess;

struct Fake {
  // Counts a block against its space's limit.
  bool Admit(int64_t bytes, MemorySpace space) {
    const bool fits =
        bytes <= (space == kHost ? settings.pinnable_bytes : settings.device_bytes) - held[space];
    if (fits) held[space] += bytes;
    return fits;
  }

  const std::unique_ptr<Device> host = OpenDevice(Platform::kHost).value();
  const std::shared_ptr<Kernel> kernel =
      host->Load(KernelRegistry::Global().Find<MakeBatchPointersKernel>(Platform::kHost)->image)
          ->front();
  FakeCudaSettings settings;
  std::atomic<int64_t> copies = 0;
  BlockTable blocks;  // All but those of pools.

  std::mutex mutex;
  std::map<MemorySpace, int64_t> held;
  std::map<void*, MemoryPool*> pool_of;
};

Fake& TheFake() {
  static Fake& fake = *new Fake;
  return fake;
}

thread_local void* current_context = nullptr;

Result ToResult(const absl::Status& status) {
  if (status.ok()) return kSuccess;
  return absl::IsResourceExhausted(status) ? Result::kOutOfMemory : Result::kInvalidValue;
}

template <typename T>
T& As(void* handle) {
  return *static_cast<T*>(handle);
}

template <typename T, typename Value>
Result Give(T* out, Value value) {
  *out = value;
  return kSuccess;
}

template <typename T>
Result Destroy(void* handle) {
  delete static_cast<T*>(handle);
  return kSuccess;
}

// Makes `Body`, a lambda without captures, an entry point that needs the context.
template <typename... Parameters, typename Body>
void Define(gpu::EntryPoint<Result(Parameters...)>& entry, Body /*body*/) {
  entry.function = [](Parameters... arguments) {
    return current_context == &TheFake() ? Body()(arguments...) : Result::kInvalidValue;
  };
}

int Attribute(gpu::CudaAttribute attribute) {
  using enum gpu::CudaAttribute;
  const FakeCudaSettings& settings = TheFake().settings;
  return std::map<gpu::CudaAttribute, int>{{kMaxPitch, settings.max_pitch},
                                           {kMultiprocessors, 132},
                                           {kMemoryClock, 2'619'000},
                                           {kMemoryBusWidth, 5120},
                                           {kCapabilityMajor, settings.capability / 10},
                                           {kCapabilityMinor, settings.capability % 10},
                                           {kRegistersInPlace, 1},
                                           {kHasPools, 1}}
      .at(attribute);
}

void DefineDevice(CudaApi& api) {
  api.init.function = [](unsigned) { return kSuccess; };
  api.error_name.function = [](Result, const char** name) { return Give(name, "FAKE_ERROR"); };
  api.error_text.function = [](Result, const char** text) { return Give(text, "refused"); };
  api.driver_version.function = [](int* version) { return Give(version, 13000); };
  api.device_count.function = [](int* count) { return Give(count, 1); };
  api.device_get.function = [](int* device, int ordinal) { return Give(device, ordinal); };
  api.device_name.function = [](char* name, int, int) { return Give(name, 'F'); };
  api.device_attribute.function = [](int* value, gpu::CudaAttribute attribute, int) {
    return Give(value, Attribute(attribute));
  };
  api.context_retain.function = [](void** context, int) { return Give(context, &TheFake()); };
  api.context_release.function = [](int) { return kSuccess; };
  api.context_get.function = [](void** context) { return Give(context, current_context); };
  api.context_set.function = [](void* context) { return Give(&current_context, context); };
  Define(api.device_synchronize, [] { return kSuccess; });
}

Result Obtain(void** data, int64_t bytes, MemorySpace space) {
  Fake& fake = TheFake();
  const std::scoped_lock lock(fake.mutex);
  if (!fake.Admit(bytes, space)) return Result::kOutOfMemory;
  const DeviceMemory block = fake.host->Allocate(bytes, space).value();
  fake.blocks.Add(block);
  return Give(data, block.data);
}

Result Release(void* data, MemorySpace space, bool registered) {
  Fake& fake = TheFake();
  const std::scoped_lock lock(fake.mutex);
  const std::optional<DeviceMemory> block = fake.blocks.From(data);
  if (!block || block->space != space || !fake.blocks.Remove(*block)) return Result::kInvalidValue;
  fake.held[space] -= block->size;
  return registered ? kSuccess : ToResult(fake.host->Deallocate(*block));
}

void DefineMemory(CudaApi& api) {
  Define(api.memory_info, [](size_t* free, size_t* total) {
    const std::scoped_lock lock(TheFake().mutex);
    *total = TheFake().settings.device_bytes;
    return Give(free, *total - TheFake().held[kDevice]);
  });
  Define(api.device_alloc, [](void** data, int64_t bytes) { return Obtain(data, bytes, kDevice); });
  Define(api.host_alloc,
         [](void** data, int64_t bytes, unsigned) { return Obtain(data, bytes, kHost); });
  Define(api.device_free, [](void* data) { return Release(data, kDevice, false); });
  Define(api.host_free, [](void* data) { return Release(data, kHost, false); });
  Define(api.host_unregister, [](void* data) { return Release(data, kHost, true); });
  Define(api.host_register, [](void* data, int64_t bytes, unsigned) {
    Fake& fake = TheFake();
    const std::scoped_lock lock(fake.mutex);
    if (!fake.settings.registers || !fake.Admit(bytes, kHost)) return Result::kOutOfMemory;
    fake.blocks.Add({data, bytes, kHost});
    return kSuccess;
  });
  Define(api.pointer_attributes, [](unsigned, int*, void** values, void* address) {
    return Give(static_cast<int*>(values[0]), TheFake().blocks.From(address) ? 1 : 0);
  });
}

void DefinePools(CudaApi& api) {
  using enum gpu::PoolAttribute;
  Define(api.pool_create, [](void** pool, const gpu::PoolProperties* properties) {
    const PoolOptions options = {.maximum_size = static_cast<int64_t>(properties->maximum_size)};
    return Give(pool, new PoolHandle(TheFake().host->CreatePool(options).value()));
  });
  Define(api.pool_destroy, [](void* pool) { return Destroy<PoolHandle>(pool); });
  Define(api.pool_get, [](void* pool, gpu::PoolAttribute attribute, void* value) {
    const PoolCounters now = As<PoolHandle>(pool)->Counters().value();
    const std::map<gpu::PoolAttribute, int64_t> values = {{kUsed, now.used},
                                                          {kUsedHigh, now.used_high},
                                                          {kReserved, now.reserved},
                                                          {kReservedHigh, now.reserved_high}};
    return Give(static_cast<int64_t*>(value), values.at(attribute));
  });
  Define(api.pool_set, [](void* pool, gpu::PoolAttribute attribute, void* value) {
    return ToResult(attribute == kReleaseThreshold
                        ? As<PoolHandle>(pool)->RaiseReleaseThreshold(As<int64_t>(value))
                        : As<PoolHandle>(pool)->ResetHighWaterMarks());
  });
  Define(api.pool_trim,
         [](void* pool, int64_t bytes) { return ToResult(As<PoolHandle>(pool)->Trim(bytes)); });
  Define(api.pool_alloc, [](void** data, int64_t bytes, void* pool, void* stream) {
    const auto block = As<PoolHandle>(pool)->Allocate(bytes, As<Stream>(stream));
    if (!block.ok()) return ToResult(block.status());
    const std::scoped_lock lock(TheFake().mutex);
    TheFake().pool_of[block->data] = As<PoolHandle>(pool).get();
    return Give(data, block->data);
  });
  Define(api.pool_free, [](void* data, void* stream) {
    const std::scoped_lock lock(TheFake().mutex);
    return ToResult(TheFake().pool_of.extract(data).mapped()->Free({data}, As<Stream>(stream)));
  });
}

Result CopyRow(DeviceMemory from, DeviceMemory to, void* stream) {
  ++TheFake().copies;
  if (from.space == kDevice || TheFake().blocks.From(from.data)) {
    return ToResult(As<Stream>(stream).Copy(from, to));
  }
  const auto* bytes = static_cast<const char*>(from.data);
  return ToResult(As<Stream>(stream).Call([staged = std::vector(bytes, bytes + from.size), to] {
    std::memcpy(to.data, staged.data(), staged.size());
  }));
}

Result CopyBox(const gpu::CudaBoxCopy& box, void* stream) {
  if (TheFake().settings.refuses_boxes) return Result::kInvalidValue;
  ++TheFake().copies;
  auto memory = [](const gpu::CudaBoxCopy::Side& side) {
    return side.type == gpu::CudaMemoryType::kHost ? DeviceMemory{side.host, kGiB, kHost}
                                                   : DeviceMemory{side.device, kGiB, kDevice};
  };
  auto dims = [](auto... values) { return Dims{static_cast<int64_t>(values)...}; };
  const auto& [from, to, width, height, depth] = box;
  FERRY_CHECK(std::min(from.pitch, to.pitch) >= width);
  FERRY_CHECK(std::max(from.pitch, to.pitch) <= TheFake().settings.max_pitch);
  FERRY_CHECK(std::min(from.rows_per_plane, to.rows_per_plane) >= height);
  return ToResult(As<Stream>(stream).CopyStrided(
      memory(from), memory(to),
      {dims(depth, height, width), dims(from.rows_per_plane * from.pitch, from.pitch),
       dims(to.rows_per_plane * to.pitch, to.pitch)}));
}

void DefineCopies(CudaApi& api) {
  Define(api.copy_to_device, [](void* to, void* from, int64_t bytes, void* stream) {
    return CopyRow({from, bytes, kHost}, {to, bytes, kDevice}, stream);
  });
  Define(api.copy_to_host, [](void* to, void* from, int64_t bytes, void* stream) {
    return CopyRow({from, bytes, kDevice}, {to, bytes, kHost}, stream);
  });
  Define(api.copy_on_device, [](void* to, void* from, int64_t bytes, void* stream) {
    return CopyRow({from, bytes, kDevice}, {to, bytes, kDevice}, stream);
  });
  Define(api.copy_box, [](const auto* box, void* stream) { return CopyBox(*box, stream); });
  Define(api.fill, [](void* data, uint8_t byte, int64_t bytes, void* stream) {
    return ToResult(As<Stream>(stream).Fill({data, bytes, kDevice}, byte));
  });
}

void DefineStreams(CudaApi& api) {
  Define(api.stream_create, [](void** stream, unsigned) {
    return Give(stream, TheFake().host->CreateStream()->release());
  });
  Define(api.stream_destroy, [](void* stream) { return Destroy<Stream>(stream); });
  Define(api.stream_synchronize,
         [](void* stream) { return ToResult(As<Stream>(stream).Synchronize()); });
  Define(api.stream_wait, [](void* stream, void* event, unsigned) {
    return ToResult(As<Stream>(stream).Wait(As<Event>(event)));
  });
  Define(api.stream_call, [](void* stream, auto* callback, void* argument, unsigned) {
    return ToResult(As<Stream>(stream).Call([=] { callback(stream, kSuccess, argument); }));
  });
  Define(api.event_create, [](void** event, unsigned flags) {
    return Give(event, TheFake().host->CreateEvent(flags != gpu::kEventWithoutTiming)->release());
  });
  Define(api.event_destroy, [](void* event) { return Destroy<Event>(event); });
  Define(api.event_record, [](void* event, void* stream) {
    return ToResult(As<Stream>(stream).Record(As<Event>(event)));
  });
  Define(api.event_query, [](void* event) {
    return *As<Event>(event).HasHappened() ? kSuccess : Result::kNotReady;
  });
  Define(api.event_synchronize,
         [](void* event) { return ToResult(As<Event>(event).Synchronize()); });
  Define(api.event_elapsed, [](float* milliseconds, void* start, void* end) {
    const absl::StatusOr<double> time = As<Event>(end).MillisecondsSince(As<Event>(start));
    return time.ok() ? Give(milliseconds, static_cast<float>(*time)) : ToResult(time.status());
  });
}

// The one kernel that it can run is MakeBatchPointers.
void DefineKernels(CudaApi& api) {
  Define(api.module_load, [](void** module, const void* image, unsigned, auto*, void** values) {
    const std::string ptx = static_cast<const char*>(image);
    if (ptx.find("nonsense") == std::string::npos) return Give(module, new std::string(ptx));
    std::strncpy(static_cast<char*>(values[0]), "input, line 9", std::bit_cast<size_t>(values[1]));
    return Result::kInvalidValue;
  });
  Define(api.module_unload, [](void* module) { return Destroy<std::string>(module); });
  Define(api.module_function, [](void** function, void* module, const std::string& name) {
    const bool found = As<std::string>(module).find(".entry " + name + "(") != std::string::npos;
    return found ? Give(function, TheFake().kernel.get()) : Result::kNotFound;
  });
  Define(api.launch, [](void* function, unsigned blocks, unsigned, unsigned, unsigned threads,
                        unsigned, unsigned, unsigned, void* stream, void** arguments, void**) {
    FERRY_CHECK(int64_t{blocks} * threads >= As<int64_t>(arguments[2]));
    return ToResult(As<Stream>(stream).Launch(As<Kernel>(function), {blocks}, {arguments, 4}));
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenFakeCuda(const FakeCudaSettings& settings) {
  TheFake().settings = settings;
  CudaApi api;
  for (auto define :
       {DefineDevice, DefineMemory, DefinePools, DefineCopies, DefineStreams, DefineKernels}) {
    define(api);
  }
  FERRY_ASSIGN_OR_RETURN(auto driver, gpu::OpenCudaDriver(api, 0));
  return gpu::GpuDevice::Open(std::move(driver));
}

int64_t TakeFakeCudaCopyCount() { return TheFake().copies.exchange(0); }

}  // namespace ferry
