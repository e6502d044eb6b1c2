#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ferry/runtime/device/device_memory_handle.h"
#include "ferry/runtime/execution/executor.h"
#include "ferry/runtime/execution/run_options.h"
#include "ferry/runtime/ordering/schedule.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

class DiskStore;

// Gives the memory of an argument's or a result's allocation, ready at this point of the stream.
using Binder = absl::FunctionRef<absl::StatusOr<DeviceMemory>(const Allocation&, Stream&)>;

// A verified program with its kernels and constants on a device. It runs on bare memory, and so
// serves host computations as well as Executable. Thread-safe.
class LoadedProgram {
 public:
  // Its host programs go on `executor`'s host worker. Both arguments must outlive the result.
  static absl::StatusOr<std::unique_ptr<LoadedProgram>> Load(
      Executor& executor, Device& device, std::shared_ptr<const Program> program);

  // Returns when no work is left running.
  absl::Status Run(Binder bind, const RunOptions& options) const;

  Device& device() const { return device_; }
  const Program& program() const { return *program_; }
  const Schedule& schedule() const { return schedule_; }
  const Footprint& footprint() const { return footprint_; }
  const Kernel& kernel(std::string_view name) const { return *kernels_.at(name); }
  DeviceMemory constants(int64_t allocation) const { return constants_[allocation].memory(); }
  const LoadedProgram& callee(const Program& program) const { return *callees_.at(&program); }
  HostWorker& host_worker() const { return *host_worker_; }  // If there are callees.
  // Fails if the program was given no spill directory.
  absl::StatusOr<DiskStore*> disk_store() const;

 private:
  LoadedProgram(Device& device, std::shared_ptr<const Program> program);

  absl::Status OpenDiskStore();
  absl::Status LoadKernels();
  absl::Status UploadConstants();
  absl::Status InitializeThunks() const;
  absl::Status LoadCallees(Executor& executor);
  absl::Status CheckOptions(const RunOptions& options) const;

  Device& device_;
  std::shared_ptr<const Program> program_;
  Schedule schedule_;
  Footprint footprint_;
  absl::flat_hash_map<std::string_view, std::shared_ptr<Kernel>> kernels_;
  std::vector<DeviceMemoryHandle> constants_;  // For each allocation.
  std::shared_ptr<DiskStore> disk_store_;
  HostWorker* host_worker_ = nullptr;
  absl::flat_hash_map<const Program*, std::unique_ptr<LoadedProgram>> callees_;
};

}  // namespace ferry
