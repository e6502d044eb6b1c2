#include "ferry/runtime/execution/executable.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "ferry/runtime/disk/disk_store.h"
#include "ferry/runtime/execution/loaded_program.h"
#include "ferry/runtime/execution/run_queue.h"
#include "ferry/runtime/program/footprint.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Kernels access 16 bytes at a time.
bool IsAligned(DeviceMemory memory) { return reinterpret_cast<uintptr_t>(memory.data) % 16 == 0; }

std::string Spell(const Shape& shape) {
  return Cat(shape.ToStringWithoutLayout(), " in ", SpaceName(shape.space()), " memory");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> Executable::Load(
    std::shared_ptr<Executor> executor, std::shared_ptr<const Program> program) {
  const std::shared_ptr<const Program> for_errors = program;
  absl::StatusOr<std::unique_ptr<LoadedProgram>> loaded =
      LoadedProgram::Load(*executor, executor->device(), std::move(program));
  if (!loaded.ok()) return WithPeakBuffers(*for_errors, loaded.status());
  return std::unique_ptr<Executable>(new Executable(std::move(executor), *std::move(loaded)));
}

Executable::Executable(std::shared_ptr<Executor> executor,
                       std::shared_ptr<const LoadedProgram> loaded)
    : executor_(std::move(executor)), loaded_(std::move(loaded)) {}

Executable::~Executable() = default;

const Program& Executable::program() const { return loaded_->program(); }

absl::Status Executable::CheckArguments(const std::vector<Buffer>& arguments) const {
  const std::vector<Shape>& expected = program().argument_shapes;
  if (arguments.size() != expected.size()) {
    return absl::InvalidArgumentError(Cat("found ", arguments.size(), " arguments, but '",
                                          program().name, "' has ", expected.size(),
                                          " parameters"));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape& found = arguments[i].shape();
    const bool may_move = found.byte_size() == 0 || arguments[i].is_rehomed() || found.on_disk() ||
                          expected[i].on_disk() ||
                          std::ranges::binary_search(program().rehomed_arguments, i);
    if (!SameIgnoringLayout(found, expected[i]) ||
        (found.space() != expected[i].space() && !may_move)) {
      return absl::InvalidArgumentError(
          Cat("parameter ", i, " is given ", Spell(found), ", expected ", Spell(expected[i])));
    }
    if (&arguments[i].executor()->device() != &executor_->device()) {
      return absl::InvalidArgumentError(Cat("parameter ", i, " is given another device's buffer"));
    }
  }
  return absl::OkStatus();
}

absl::Status Executable::MoveToHomes(std::vector<Buffer>& arguments) const {
  FERRY_RETURN_IF_ERROR(CheckArguments(arguments));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape& home = program().argument_shapes[i];
    if (arguments[i].shape().space() == home.space() || home.byte_size() == 0) continue;
    FERRY_ASSIGN_OR_RETURN(Buffer copy, AllocateArgument(static_cast<int64_t>(i)));
    FERRY_RETURN_IF_ERROR(copy.CopyFrom(arguments[i]));
    if (home.on_host()) copy.MarkRehomed();
    arguments[i] = std::move(copy);
  }
  return ReserveDisk(arguments);
}

absl::StatusOr<Buffer> Executable::AllocateArgument(int64_t leaf) const {
  const Shape& home = program().argument_shapes.at(leaf);
  return home.on_disk() ? AllocateOnDisk(home) : Buffer::Allocate(executor_, home);
}

absl::StatusOr<Buffer> Executable::AllocateOnDisk(const Shape& shape) const {
  FERRY_ASSIGN_OR_RETURN(DiskStore * store, loaded_->disk_store());
  return Buffer::AllocateIn(*store, executor_, shape);
}

absl::Status Executable::ReserveDisk(const std::vector<Buffer>& arguments) const {
  if (loaded_->footprint().disk_bytes == 0) return absl::OkStatus();
  int64_t bytes = 0;
  for (const Allocation& it : program().allocations) {
    if (it.space != MemorySpace::kDisk) continue;
    const bool has_room = it.argument && (!it.result || !arguments[*it.argument].is_read_only());
    if (!has_room) bytes += RoundUp(it.size, kDiskBlock);
  }
  if (bytes == 0) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(DiskStore * store, loaded_->disk_store());
  return store->Reserve(bytes);
}

absl::StatusOr<Buffer> Executable::Bind(const Allocation& allocation,
                                        const std::vector<Buffer>& arguments,
                                        Stream& stream) const {
  const Shape& shape = allocation.result ? program().result_shapes[*allocation.result]
                                         : program().argument_shapes[*allocation.argument];
  if (!allocation.argument || allocation.size == 0) {
    return shape.on_disk() ? AllocateOnDisk(shape) : Buffer::AllocateOn(stream, executor_, shape);
  }
  const Buffer& argument = arguments[*allocation.argument];
  if (IsAligned(argument.memory()) && (!allocation.result || argument.is_donatable())) {
    Buffer same = argument;
    same.Reinterpret(shape);
    return same;
  }
  if (shape.on_disk()) {
    FERRY_ASSIGN_OR_RETURN(Buffer copy, AllocateOnDisk(shape));
    FERRY_RETURN_IF_ERROR(copy.CopyFrom(argument));
    return copy;
  }
  FERRY_ASSIGN_OR_RETURN(Buffer copy, Buffer::AllocateOn(stream, executor_, shape));
  FERRY_RETURN_IF_ERROR(stream.Copy(argument.memory(), copy.memory()));
  return copy;
}

absl::StatusOr<PendingRun> Executable::RunAsync(std::vector<Buffer> arguments,
                                                const RunOptions& options) const {
  FERRY_RETURN_IF_ERROR(CheckArguments(arguments));
  PendingRun pending = {.done = std::make_shared<Completion>()};
  for (const Shape& shape : program().result_shapes) {
    pending.results.push_back(Buffer::Pending(executor_, shape, pending.done));
  }
  for (const int64_t leaf : program().rehomed_results) pending.results[leaf].MarkRehomed();
  auto job = [self = *this, arguments = std::move(arguments), options,
              results = pending.results]() mutable -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const std::vector<Buffer> made, self.Run(std::move(arguments), options));
    for (size_t i = 0; i < made.size(); ++i) results[i].Adopt(made[i]);
    return absl::OkStatus();
  };
  executor_->run_queue().Submit(std::move(job), pending.done);
  return pending;
}

absl::StatusOr<std::vector<Buffer>> Executable::Run(std::vector<Buffer> arguments,
                                                    const RunOptions& options) const {
  FERRY_RETURN_IF_ERROR(MoveToHomes(arguments));
  for (const Buffer& argument : arguments) FERRY_RETURN_IF_ERROR(argument.ready()->Await());
  std::vector<Buffer> results(program().result_shapes.size(), Buffer(nullptr));
  absl::InlinedVector<Buffer, 16> inputs;
  const auto bind = [&](const Allocation& allocation,
                        Stream& stream) -> absl::StatusOr<DeviceMemory> {
    FERRY_ASSIGN_OR_RETURN(Buffer buffer, Bind(allocation, arguments, stream));
    const DeviceMemory memory =
        buffer.shape().on_disk() ? MemoryOf(*buffer.disk_array()) : buffer.memory();
    if (allocation.result) {
      results[*allocation.result] = std::move(buffer);
    } else {
      inputs.push_back(std::move(buffer));
    }
    return memory;
  };
  FERRY_RETURN_IF_ERROR(WithPeakBuffers(program(), loaded_->Run(bind, options)));
  for (size_t i = 0; i < results.size(); ++i) {
    // A result without bytes need not have an allocation.
    if (results[i].storage_ == nullptr) {
      results[i] = Buffer::Wrap(executor_, program().result_shapes[i], nullptr);
    }
  }
  for (const int64_t leaf : program().rehomed_results) results[leaf].MarkRehomed();
  return results;
}

}  // namespace ferry
