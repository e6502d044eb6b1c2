// Buffers: from and to the caller's memory, between kinds, and lent to others.

#include <utility>

#include "ferry/api/pjrt/execute.h"
#include "ferry/api/pjrt/host_arrays.h"
#include "ferry/api/pjrt/python_side.h"
#include "ferry/api/pjrt/serving.h"
#include "ferry/support/strings.h"

PJRT_Buffer::PJRT_Buffer(PJRT_Memory* memory, ferry::ManagedArrayPtr array)
    : memory(memory),
      type(array->shape().type()),
      dims(array->shape().dims()),
      array(std::move(array)) {}

absl::StatusOr<ferry::ManagedArrayPtr> PJRT_Buffer::Get() const {
  const std::scoped_lock lock(mutex);
  if (array != nullptr) return array;
  return absl::InvalidArgumentError("the buffer has been deleted or donated");
}

void PJRT_Buffer::Delete() {
  const std::scoped_lock lock(mutex);
  array.reset();
}

namespace ferry::pjrt {
namespace {

absl::StatusOr<PJRT_Memory*> MemoryOf(PJRT_Device* device) {
  if (device != nullptr && device->managed != nullptr) return device->memory(MemoryKind::kDevice);
  return absl::InvalidArgumentError("an array can only be put on a device of this process");
}

absl::StatusOr<ManagedArrayPtr> PutBytes(const PJRT_Client_BufferFromHostBuffer_Args& args,
                                         const Shape& shape, ManagedDevice& managed) {
  if (args.num_byte_strides != 0 && args.num_byte_strides != args.num_dims) {
    return absl::InvalidArgumentError(
        Cat("found ", args.num_byte_strides, " strides for ", args.num_dims, " dimensions"));
  }
  const Dims strides = args.num_byte_strides > 0
                           ? Dims(args.byte_strides, args.byte_strides + args.num_dims)
                           : *StridesOf(shape, nullptr);
  const auto dense =
      IsLikeBuffer(shape, strides) ? nullptr : ToBufferBytes(shape, args.data, strides);
  return managed.Put(shape, dense ? dense.get() : args.data);
}

absl::Status FromHost(PJRT_Client_BufferFromHostBuffer_Args& args) {
  FERRY_ASSIGN_OR_RETURN(PJRT_Memory * memory, args.memory ? args.memory : MemoryOf(args.device));
  ManagedDevice& managed = *memory->device->managed;
  FERRY_ASSIGN_OR_RETURN(const ElementType type, TypeFrom(args.type));
  const Shape shape = Shape(type, {args.dims, args.num_dims}).WithSpace(SpaceOf(memory->kind));
  DiskArrayPtr in_files = TakeOffer(args.data);
  FERRY_ASSIGN_OR_RETURN(ManagedArrayPtr array, in_files
                                                    ? managed.PutInFiles(shape, std::move(in_files))
                                                    : PutBytes(args, shape, managed));
  args.buffer = new PJRT_Buffer(memory, std::move(array));
  args.done_with_host_buffer = new PJRT_Event{Completion::Done()};
  return absl::OkStatus();
}

absl::Status ReadInto(const ManagedArray& array, void* destination, DimSpan strides) {
  const Shape& shape = array.shape();
  if (IsLikeBuffer(shape, strides)) return array.Read(destination);
  const auto bytes = std::make_unique_for_overwrite<std::byte[]>(shape.byte_size());
  FERRY_RETURN_IF_ERROR(array.Read(bytes.get()));
  FromBufferBytes(shape, bytes.get(), destination, strides);
  return absl::OkStatus();
}

absl::Status ToHost(PJRT_Buffer_ToHostBuffer_Args& args) {
  FERRY_ASSIGN_OR_RETURN(ManagedArrayPtr array, args.src->Get());
  const size_t size = HostBytes(array->shape());
  if (args.dst == nullptr && size > 0) {
    args.dst_size = size;
    return absl::OkStatus();
  }
  if (args.dst_size < size) {
    return absl::InvalidArgumentError(Cat("found room for ", args.dst_size, " bytes of ", size));
  }
  FERRY_ASSIGN_OR_RETURN(Dims strides, StridesOf(array->shape(), args.host_layout));
  const auto done = std::make_shared<Completion>();
  args.event = new PJRT_Event{done};
  // As soon as it is ready, and so before any later run can take its memory.
  const std::shared_ptr<Completion> ready = array->ready();
  ready->OnReady(
      [array = std::move(array), destination = args.dst, strides = std::move(strides),
       done](const absl::Status&) { done->Set(ReadInto(*array, destination, strides)); });
  args.src->memory->device->client->ShowWarnings();
  return absl::OkStatus();
}

absl::Status CopyTo(const PJRT_Buffer& source, PJRT_Memory* memory, PJRT_Buffer*& copy) {
  if (memory->device->client != source.memory->device->client) {
    return absl::InvalidArgumentError("the memory belongs to another client");
  }
  FERRY_ASSIGN_OR_RETURN(ManagedArrayPtr array, source.Get());
  ManagedDevice& managed = *memory->device->managed;
  const MemorySpace space = SpaceOf(memory->kind);
  if (memory->device == source.memory->device) {
    copy = new PJRT_Buffer(memory, managed.CopyAsync(std::move(array), space));
  } else {
    const std::unique_lock turn = TakeTurnToQueue(*memory->device->client);
    copy = new PJRT_Buffer(memory, managed.FetchAsync(std::move(array), space));
  }
  return absl::OkStatus();
}

// Nothing says when the caller is done with a bare address, so the array stays there for good.
absl::StatusOr<void*> AddressOf(PJRT_Buffer& buffer) {
  {
    const std::scoped_lock lock(buffer.mutex);
    if (buffer.address != nullptr && (buffer.array || buffer.lent)) return buffer.address;
  }
  FERRY_ASSIGN_OR_RETURN(const ManagedArrayPtr array, buffer.Get());
  absl::StatusOr<void*> address;
  WithoutPython([&] { address = buffer.memory->device->managed->Anchor(array); });
  FERRY_RETURN_IF_ERROR(address.status());
  const std::scoped_lock lock(buffer.mutex);
  return buffer.address = *address;
}

absl::Status Lend(PJRT_Buffer& buffer) {
  FERRY_ASSIGN_OR_RETURN(ManagedArrayPtr array, buffer.Get());
  FERRY_RETURN_IF_ERROR(AddressOf(buffer).status());
  const std::scoped_lock lock(buffer.mutex);
  ++array->borrowers;
  buffer.lent = std::move(array);
  return absl::OkStatus();
}

absl::Status TakeBack(PJRT_Buffer& buffer) {
  const std::scoped_lock lock(buffer.mutex);
  if (buffer.lent == nullptr) return absl::FailedPreconditionError("the buffer is not lent");
  if (--buffer.lent->borrowers == 0) buffer.lent.reset();
  return absl::OkStatus();
}

void GiveLayout(PJRT_Buffer_GetMemoryLayout_Args& args) {
  PJRT_Buffer& buffer = *args.buffer;
  const std::scoped_lock lock(buffer.mutex);
  if (buffer.minor_to_major.empty()) {
    buffer.minor_to_major = Shape(buffer.type, buffer.dims).MinorToMajor();
  }
  args.layout.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  args.layout.tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE};
  GiveList(buffer.minor_to_major, args.layout.tiled.minor_to_major,
           args.layout.tiled.minor_to_major_size);
}

void GiveReadyEvent(PJRT_Buffer_ReadyEvent_Args& args) {
  const absl::StatusOr<ManagedArrayPtr> array = args.buffer->Get();
  args.event = new PJRT_Event{array.ok() ? (*array)->ready() : std::make_shared<Completion>()};
  if (!array.ok()) args.event->completion->Set(array.status());
}

}  // namespace

void ServeBuffers(PJRT_Api& api) {
  Serve(api.PJRT_Client_BufferFromHostBuffer, [](auto& args) { return FromHost(args); });
  Serve(api.PJRT_Buffer_ToHostBuffer, [](auto& args) { return ToHost(args); });
  Serve(api.PJRT_Buffer_CopyToMemory,
        [](auto& args) { return CopyTo(*args.buffer, args.dst_memory, args.dst_buffer); });
  Serve(api.PJRT_Buffer_CopyToDevice, [](auto& args) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(PJRT_Memory * memory, MemoryOf(args.dst_device));
    return CopyTo(*args.buffer, memory, args.dst_buffer);
  });
  Serve(api.PJRT_Buffer_Destroy, [](auto& args) { delete args.buffer; });
  Serve(api.PJRT_Buffer_Delete, [](auto& args) { args.buffer->Delete(); });
  Serve(api.PJRT_Buffer_IsDeleted, [](auto& args) { args.is_deleted = !args.buffer->Get().ok(); });
  Serve(api.PJRT_Buffer_ReadyEvent, [](auto& args) { GiveReadyEvent(args); });

  Serve(api.PJRT_Buffer_ElementType, [](auto& args) { args.type = TypeFor(args.buffer->type); });
  Serve(api.PJRT_Buffer_Dimensions,
        [](auto& args) { GiveList(args.buffer->dims, args.dims, args.num_dims); });
  Serve(api.PJRT_Buffer_UnpaddedDimensions,
        [](auto& args) { GiveList(args.buffer->dims, args.unpadded_dims, args.num_dims); });
  Serve(api.PJRT_Buffer_DynamicDimensionIndices, [](auto& args) {
    args.dynamic_dim_indices = nullptr;
    args.num_dynamic_dims = 0;
  });
  Serve(api.PJRT_Buffer_GetMemoryLayout, [](auto& args) { GiveLayout(args); });
  Serve(api.PJRT_Buffer_OnDeviceSizeInBytes, [](auto& args) {
    args.on_device_size_in_bytes = Shape(args.buffer->type, args.buffer->dims).byte_size();
  });
  Serve(api.PJRT_Buffer_Device, [](auto& args) { args.device = args.buffer->memory->device; });
  Serve(api.PJRT_Buffer_Memory, [](auto& args) { args.memory = args.buffer->memory; });
  // Even on the host platform, or NumPy would get a view that holds the array on the device.
  Serve(api.PJRT_Buffer_IsOnCpu, [](auto& args) { args.is_on_cpu = false; });

  Serve(api.PJRT_Buffer_UnsafePointer, [](auto& args) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const void* address, AddressOf(*args.buffer));
    args.buffer_pointer = reinterpret_cast<uintptr_t>(address);
    return absl::OkStatus();
  });
  Serve(api.PJRT_Buffer_OpaqueDeviceMemoryDataPointer, [](auto& args) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(args.device_memory_ptr, AddressOf(*args.buffer));
    return absl::OkStatus();
  });
  Serve(api.PJRT_Buffer_IncreaseExternalReferenceCount,
        [](auto& args) { return Lend(*args.buffer); });
  Serve(api.PJRT_Buffer_DecreaseExternalReferenceCount,
        [](auto& args) { return TakeBack(*args.buffer); });
}

}  // namespace ferry::pjrt
