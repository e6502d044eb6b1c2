// One set of limits for all arrays and programs together, as a framework needs it. Each program is
// planned for the whole of the limits, and whatever it does not use makes way for its runs.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/runtime/execution/executor.h"
#include "ferry/runtime/residence/managed_array.h"
#include "ferry/runtime/residence/managed_program.h"

namespace ferry {

class JointRun;

// Thread-safe. Its arrays and programs may outlive it.
class ManagedDevice {
 public:
  struct Argument {
    ManagedArrayPtr array;
    // The run may take its memory, and the caller will not use it again.
    bool is_donated = false;
  };
  // For a run that other devices take part in, and for checks.
  struct Part {
    std::shared_ptr<JointRun> run;
    int64_t rank = 0;
    std::optional<uint64_t> shuffle;  // See RunOptions.
  };
  struct Pending {
    std::vector<ManagedArrayPtr> results;
    std::shared_ptr<Completion> done;
  };
  struct Statistics {
    PerSpace<SpaceUsage> usage;
    // Between runs: arrays that made way or were fetched back. An array's first trip from where
    // Put left it does not count.
    int64_t moved_bytes = 0;
    // Within runs.
    int64_t h2d_bytes = 0;
    int64_t d2h_bytes = 0;
    int64_t disk_read_bytes = 0;
    int64_t disk_write_bytes = 0;
  };

  ManagedDevice(std::shared_ptr<Executor> executor, const MemoryLimits& limits,
                std::shared_ptr<DiskStore> disk_store = nullptr);
  ~ManagedDevice();

  const std::shared_ptr<Executor>& executor() const { return executor_; }
  Statistics statistics() const;

  // Copies `bytes` before it returns. Once the device is half full, arrays wait on the host for the
  // run that needs them, so loading a model evicts nothing.
  absl::StatusOr<ManagedArrayPtr> Put(const Shape& shape, const void* bytes);
  // One that stays in the user's files for as long as it can.
  absl::StatusOr<ManagedArrayPtr> PutInFiles(const Shape& shape, DiskArrayPtr bytes);
  ManagedArrayPtr CopyAsync(ManagedArrayPtr array, MemorySpace space);
  // Of another device's array, by way of ordinary memory.
  ManagedArrayPtr FetchAsync(ManagedArrayPtr array, MemorySpace space);
  // Waits for the array, and keeps it for good at the address that this gives.
  absl::StatusOr<void*> Anchor(const ManagedArrayPtr& array);

  absl::StatusOr<std::shared_ptr<ManagedProgram>> Load(std::shared_ptr<const Program> program);

  // Checks the arguments' shapes; any other failure is that of `done` and of each result. The
  // results have `result_shapes`, which are the program's but for their spaces. `keep` lives until
  // the run is over.
  absl::StatusOr<Pending> RunAsync(std::shared_ptr<ManagedProgram> program,
                                   std::vector<Argument> arguments,
                                   absl::Span<const Shape> result_shapes,
                                   std::shared_ptr<const void> keep = nullptr);
  absl::StatusOr<Pending> RunAsync(std::shared_ptr<ManagedProgram> program,
                                   std::vector<Argument> arguments,
                                   absl::Span<const Shape> result_shapes,
                                   std::shared_ptr<const void> keep, Part part);
  // What RunAsync would refuse at once.
  static absl::Status CheckShapes(const Program& program, const std::vector<Argument>& arguments);

  // While set, runs end as cancelled.
  void SetCancelled(bool is_cancelled) { is_cancelled_ = is_cancelled; }

 private:
  // Where a new array goes, with its room.
  using Placement = std::pair<MemorySpace, Claim>;
  std::optional<Placement> TryPlace(const Shape& shape);
  absl::StatusOr<Placement> Place(const Shape& shape);
  absl::StatusOr<Buffer> Allocate(const Shape& shape, MemorySpace space) const;
  absl::Status Fill(ManagedArray& array, Placement placement, const void* bytes) const;

  absl::Status Run(ManagedProgram& program, const std::vector<Argument>& arguments,
                   const std::vector<ManagedArrayPtr>& results, RunOptions options);
  absl::Status MoveToHomes(ManagedProgram& program, const std::vector<Argument>& arguments);

  const std::shared_ptr<Executor> executor_;
  const std::shared_ptr<Ledger> ledger_;
  std::unique_ptr<Stream> this_thread_;  // Only where the CPU is the device.
  std::atomic<bool> is_cancelled_ = false;
  bool has_warned_of_moves_ = false;
  std::atomic<int64_t> h2d_bytes_ = 0;
  std::atomic<int64_t> d2h_bytes_ = 0;
  std::atomic<int64_t> disk_read_bytes_ = 0;
  std::atomic<int64_t> disk_write_bytes_ = 0;
};

}  // namespace ferry
