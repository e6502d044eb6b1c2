#include "ferry/runtime/execution/loaded_program.h"

#include <utility>

#include "ferry/runtime/checks/verifier.h"
#include "ferry/runtime/disk/disk_store.h"
#include "ferry/runtime/execution/host_worker.h"
#include "ferry/runtime/execution/launcher.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/support/thread_pool.h"

namespace ferry {

absl::StatusOr<std::unique_ptr<LoadedProgram>> LoadedProgram::Load(
    Executor& executor, Device& device, std::shared_ptr<const Program> program) {
  FERRY_RETURN_IF_ERROR(VerifyStructure(*program));
  std::unique_ptr<LoadedProgram> loaded(new LoadedProgram(device, std::move(program)));
  FERRY_RETURN_IF_ERROR(VerifySchedule(loaded->program(), loaded->schedule()));
  FERRY_RETURN_IF_ERROR(loaded->OpenDiskStore());
  FERRY_RETURN_IF_ERROR(loaded->LoadKernels());
  FERRY_RETURN_IF_ERROR(WithContext("uploading constants", loaded->UploadConstants()));
  FERRY_RETURN_IF_ERROR(device.WhileCurrent([&] { return loaded->InitializeThunks(); }));
  FERRY_RETURN_IF_ERROR(loaded->LoadCallees(executor));
  return loaded;
}

LoadedProgram::LoadedProgram(Device& device, std::shared_ptr<const Program> program)
    : device_(device),
      program_(std::move(program)),
      schedule_(PlanWaits(StepsOf(program_->thunks))),
      footprint_(FootprintOf(*program_)),
      constants_(program_->allocations.size()) {}

absl::Status LoadedProgram::OpenDiskStore() {
  if (footprint_.disk_bytes == 0 || program_->spill_directory.empty()) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(disk_store_, DiskStore::In(program_->spill_directory));
  if (std::string warning = disk_store_->warning(); !warning.empty())
    device_.Warn(std::move(warning));
  return absl::OkStatus();
}

absl::StatusOr<DiskStore*> LoadedProgram::disk_store() const {
  if (disk_store_ != nullptr) return disk_store_.get();
  return absl::FailedPreconditionError(
      Cat("'", program_->name, "' has to write to the disk, but was given no spill directory"));
}

absl::Status LoadedProgram::LoadKernels() {
  const std::vector<KernelImage>& images = program_->kernels;
  std::vector<absl::StatusOr<std::vector<std::shared_ptr<Kernel>>>> loaded(images.size());
  ParallelFor(std::ssize(images), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) loaded[i] = device_.Load(images[i]);
  });
  for (size_t i = 0; i < images.size(); ++i) {
    FERRY_RETURN_IF_ERROR(WithContext("loading kernels", loaded[i].status()));
    for (size_t k = 0; k < images[i].names.size(); ++k) {
      kernels_[images[i].names[k]] = (*loaded[i])[k];
    }
  }
  return absl::OkStatus();
}

absl::Status LoadedProgram::UploadConstants() {
  std::unique_ptr<Stream> stream;
  for (size_t i = 0; i < constants_.size(); ++i) {
    const Allocation& allocation = program_->allocations[i];
    if (!allocation.constants || allocation.size == 0) continue;
    if (stream == nullptr) {
      FERRY_ASSIGN_OR_RETURN(stream, device_.CreateStream());
    }
    FERRY_ASSIGN_OR_RETURN(const DeviceMemory memory,
                           device_.Allocate(allocation.size, allocation.space));
    constants_[i] = DeviceMemoryHandle(device_, memory);
    auto* contents = const_cast<std::byte*>(allocation.constants->data());
    FERRY_RETURN_IF_ERROR(stream->Copy({contents, allocation.size, MemorySpace::kHost}, memory));
  }
  return stream != nullptr ? stream->Synchronize() : absl::OkStatus();
}

absl::Status LoadedProgram::InitializeThunks() const {
  absl::Status status;
  ForEachThunk(program_->thunks, [&](const Thunk& thunk) {
    if (status.ok()) status = InStep(thunk, thunk.Initialize(device_));
  });
  return status;
}

absl::Status LoadedProgram::LoadCallees(Executor& executor) {
  for (const std::shared_ptr<const Program>& callee : HostPrograms(*program_)) {
    FERRY_ASSIGN_OR_RETURN(host_worker_, executor.host_worker());
    absl::StatusOr<std::unique_ptr<LoadedProgram>> loaded =
        Load(executor, host_worker_->cpu(), callee);
    FERRY_RETURN_IF_ERROR(WithContext(Cat("host program '", callee->name, "'"), loaded.status()));
    callees_[callee.get()] = *std::move(loaded);
  }
  return absl::OkStatus();
}

absl::Status LoadedProgram::CheckOptions(const RunOptions& options) const {
  const Platform platform = device_.description().platform;
  if (!IsCpu(platform) && (options.shuffle || options.check_uses)) {
    return absl::InvalidArgumentError(Cat(
        "shuffling and checking uses need the host or simt platform, not ", Spelling(platform)));
  }
  if (options.stream != nullptr && &options.stream->device() != &device_) {
    return absl::InvalidArgumentError("the run's stream belongs to another device");
  }
  return CheckLimits(footprint_, options.limits);
}

absl::Status LoadedProgram::Run(Binder bind, const RunOptions& options) const {
  FERRY_RETURN_IF_ERROR(CheckOptions(options));
  FERRY_ASSIGN_OR_RETURN(LanePool * pool, device_.State<LanePool>());
  std::unique_ptr<Lanes> lanes = pool->Take();
  // Blocks that other programs have left idle count too.
  const auto [device_limit, host_limit, disk_limit] = options.limits;
  if (device_limit) device_.default_pool(MemorySpace::kDevice).KeepWithin(*device_limit);
  if (host_limit) device_.default_pool(MemorySpace::kHost).KeepWithin(*host_limit);
  const absl::Status status =
      device_.WhileCurrent([&] { return Launch(*this, *lanes, bind, options); });
  pool->Return(std::move(lanes));
  return status;
}

}  // namespace ferry
