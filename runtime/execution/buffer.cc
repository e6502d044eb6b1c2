#include "ferry/runtime/execution/buffer.h"

#include <cstring>
#include <utility>

#include "ferry/ir/packing.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Without what a layout says beyond the space.
Shape Dense(const Shape& shape) { return shape.WithDims(shape.dims()); }

DeviceMemory CpuMemory(const void* bytes, int64_t size) {
  return {const_cast<void*>(bytes), size, MemorySpace::kHost};
}

absl::Status CopyNow(Stream& stream, DeviceMemory from, DeviceMemory to) {
  if (to.size == 0) return absl::OkStatus();
  const bool is_small_on_cpu =
      to.size <= 64 * kKiB && IsCpu(stream.device().description().platform);
  if (is_small_on_cpu || (from.space == MemorySpace::kHost && to.space == MemorySpace::kHost)) {
    std::memcpy(to.data, from.data, to.size);
    return absl::OkStatus();
  }
  absl::Status status = stream.Copy(from, to);
  status.Update(stream.Synchronize());
  return status;
}

}  // namespace

struct Buffer::Storage {
  Storage(std::shared_ptr<Executor> executor, const Shape& shape, void* data)
      : executor(std::move(executor)),
        shape(Dense(shape)),
        memory{data, shape.byte_size(), shape.space()} {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  ~Storage() {
    if (!from_pool) return;
    Device& device = executor->device();
    device.WarnIfError(device.default_pool(memory.space).Free(memory, executor->buffer_stream()));
  }

  const std::shared_ptr<Executor> executor;
  Shape shape;
  DeviceMemory memory;
  std::shared_ptr<const void> owner;
  std::shared_ptr<Completion> ready;  // Null unless it is a result of RunAsync.
  bool from_pool = false;
  bool writable = true;
  bool rehomed = false;
};

absl::StatusOr<Buffer> Buffer::AllocateOn(Stream& stream, std::shared_ptr<Executor> executor,
                                          const Shape& shape) {
  if (shape.is_tuple()) {
    return absl::InvalidArgumentError(Cat("a buffer holds one array, not ", shape.ToString()));
  }
  MemoryPool& pool = executor->device().default_pool(shape.space());
  auto storage = std::make_shared<Storage>(std::move(executor), shape, nullptr);
  if (storage->memory.size > 0) {
    FERRY_ASSIGN_OR_RETURN(storage->memory, pool.Allocate(storage->memory.size, stream));
    storage->from_pool = true;
  }
  return Buffer(std::move(storage));
}

absl::StatusOr<Buffer> Buffer::Allocate(std::shared_ptr<Executor> executor, const Shape& shape) {
  Stream& stream = executor->buffer_stream();
  FERRY_ASSIGN_OR_RETURN(Buffer buffer, AllocateOn(stream, std::move(executor), shape));
  FERRY_RETURN_IF_ERROR(stream.Synchronize());
  return buffer;
}

absl::StatusOr<Buffer> Buffer::FromBytes(std::shared_ptr<Executor> executor, const Shape& shape,
                                         const void* bytes) {
  FERRY_ASSIGN_OR_RETURN(Buffer buffer, Allocate(std::move(executor), shape));
  const DeviceMemory to = buffer.memory();
  FERRY_RETURN_IF_ERROR(CopyNow(buffer.executor()->buffer_stream(), CpuMemory(bytes, to.size), to));
  return buffer;
}

absl::StatusOr<Buffer> Buffer::FromLiteral(std::shared_ptr<Executor> executor,
                                           const Literal& literal, MemorySpace space) {
  const Literal stored = literal.Reinterpret(StorageShape(literal.shape()));
  return FromBytes(std::move(executor), literal.shape().WithSpace(space), stored.bytes().data());
}

Buffer Buffer::Wrap(std::shared_ptr<Executor> executor, const Shape& shape, void* data,
                    std::shared_ptr<const void> owner, bool donatable) {
  auto storage = std::make_shared<Storage>(std::move(executor), shape, data);
  storage->owner = std::move(owner);
  storage->writable = donatable;
  return Buffer(std::move(storage));
}

Buffer Buffer::Pending(std::shared_ptr<Executor> executor, const Shape& shape,
                       std::shared_ptr<Completion> ready) {
  auto storage = std::make_shared<Storage>(std::move(executor), shape, nullptr);
  storage->ready = std::move(ready);
  return Buffer(std::move(storage));
}

void Buffer::Adopt(const Buffer& made) const {
  storage_->memory = made.storage_->memory;
  storage_->owner = std::move(made.storage_->owner);
  storage_->from_pool = std::exchange(made.storage_->from_pool, false);
}

const std::shared_ptr<Completion>& Buffer::ready() const {
  return storage_->ready != nullptr ? storage_->ready : Completion::Done();
}

const Shape& Buffer::shape() const { return storage_->shape; }

DeviceMemory Buffer::memory() const {
  if (storage_->ready != nullptr) storage_->ready->Await().IgnoreError();
  return storage_->memory;
}

const std::shared_ptr<Executor>& Buffer::executor() const { return storage_->executor; }

bool Buffer::is_donatable() const { return storage_->writable && storage_.use_count() == 1; }

bool Buffer::is_rehomed() const { return storage_->rehomed; }
void Buffer::MarkRehomed() { storage_->rehomed = true; }

void Buffer::Reinterpret(const Shape& shape) {
  if (!SameIgnoringLayout(storage_->shape, shape)) storage_->shape = Dense(shape);
}

absl::Status Buffer::ToBytes(void* bytes) const {
  FERRY_RETURN_IF_ERROR(ready()->Await());
  return CopyNow(executor()->buffer_stream(), memory(), CpuMemory(bytes, memory().size));
}

absl::StatusOr<Literal> Buffer::ToLiteral() const {
  Literal stored(StorageShape(shape()));
  FERRY_RETURN_IF_ERROR(ToBytes(stored.mutable_bytes().data()));
  return stored.Reinterpret(shape());
}

absl::StatusOr<Buffer> Buffer::CopyTo(MemorySpace space) const {
  FERRY_RETURN_IF_ERROR(ready()->Await());
  FERRY_ASSIGN_OR_RETURN(Buffer copy, Allocate(executor(), shape().WithSpace(space)));
  FERRY_RETURN_IF_ERROR(CopyNow(executor()->buffer_stream(), memory(), copy.memory()));
  return copy;
}

}  // namespace ferry
