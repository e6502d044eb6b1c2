#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/ir/literal.h"
#include "ferry/ir/shape.h"
#include "ferry/runtime/device/device_memory.h"
#include "ferry/runtime/execution/completion.h"
#include "ferry/runtime/execution/executor.h"

namespace ferry {

class DiskArray;
class DiskStore;

// A dense, row-major array in one of a device's spaces or on the disk: an argument or a result of a
// run. Copies share the memory, which goes back to its pool with the last of them. Every method
// returns with its work done, so those that need the contents of a result of RunAsync wait for that
// run.
class Buffer {
 public:
  // In the shape's space, with undefined contents.
  static absl::StatusOr<Buffer> Allocate(std::shared_ptr<Executor> executor, const Shape& shape);
  // `bytes` is ordinary CPU memory, of the shape's size.
  static absl::StatusOr<Buffer> FromBytes(std::shared_ptr<Executor> executor, const Shape& shape,
                                          const void* bytes);
  static absl::StatusOr<Buffer> FromLiteral(std::shared_ptr<Executor> executor,
                                            const Literal& literal,
                                            MemorySpace space = MemorySpace::kDevice);
  // The embedder's memory, in the shape's space. `owner` is dropped with the last copy. Runs write
  // to it only if it is `donatable`.
  static Buffer Wrap(std::shared_ptr<Executor> executor, const Shape& shape, void* data,
                     std::shared_ptr<const void> owner = nullptr, bool donatable = false);
  // Bytes on the disk, of the shape's size. Runs write to them only if they are a store's.
  static absl::StatusOr<Buffer> OnDisk(std::shared_ptr<Executor> executor, const Shape& shape,
                                       std::shared_ptr<const DiskArray> array);
  // With undefined contents.
  static absl::StatusOr<Buffer> AllocateIn(DiskStore& store, std::shared_ptr<Executor> executor,
                                           const Shape& shape);

  const Shape& shape() const;   // With its space.
  DeviceMemory memory() const;  // Null on the disk, or if the run that was to make it has failed.
  std::shared_ptr<const DiskArray> disk_array() const;  // Null unless it is on the disk.
  const std::shared_ptr<Executor>& executor() const;

  // The end of the run that makes it, with that run's error.
  const std::shared_ptr<Completion>& ready() const;

  int64_t use_count() const { return storage_.use_count(); }  // Of the memory, by copies.
  // Whether a run may overwrite it: nothing else shares it.
  bool is_donatable() const;
  bool is_read_only() const;  // As are the embedder's memory and the user's files.

  // Whether it is on the host only because a plan has it there. Any run then takes it for a
  // parameter on the device too.
  bool is_rehomed() const;

  absl::Status ToBytes(void* bytes) const;
  absl::StatusOr<Literal> ToLiteral() const;
  absl::StatusOr<Buffer> CopyTo(MemorySpace space) const;  // The device or the host.
  absl::StatusOr<Buffer> CopyTo(DiskStore& store) const;

  // A part of it, to and from ordinary memory. Only fill one that has not been shared yet.
  absl::Status Read(int64_t offset, absl::Span<std::byte> bytes) const;
  absl::Status Write(int64_t offset, absl::Span<const std::byte> bytes) const;
  // Likewise, from one of the same size in any space.
  absl::Status CopyFrom(const Buffer& source) const;

 private:
  friend class Executable;
  struct Storage;

  explicit Buffer(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {}
  // Only work that is ordered after this point of `stream` may touch the memory.
  static absl::StatusOr<Buffer> AllocateOn(Stream& stream, std::shared_ptr<Executor> executor,
                                           const Shape& shape);
  // One with no memory until `ready` is set, before which it is given that of `made`.
  static Buffer Pending(std::shared_ptr<Executor> executor, const Shape& shape,
                        std::shared_ptr<Completion> ready);
  void Adopt(const Buffer& made) const;

  // Gives the same bytes another shape, for all who share them.
  void Reinterpret(const Shape& shape);

  void MarkRehomed();

  std::shared_ptr<Storage> storage_;
};

}  // namespace ferry
