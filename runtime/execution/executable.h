#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/runtime/execution/buffer.h"
#include "ferry/runtime/execution/executor.h"
#include "ferry/runtime/execution/run_options.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

class LoadedProgram;

struct PendingRun {
  std::vector<Buffer> results;
  std::shared_ptr<Completion> done;  // That of each result too.
};

// A program that is ready to run on one device, any number of times and from several threads at
// once. After the first, a run creates no stream or event and takes its memory from the pools.
class Executable {
 public:
  // Plans and verifies the waits between lanes, loads the kernels and uploads the constants.
  static absl::StatusOr<std::unique_ptr<Executable>> Load(std::shared_ptr<Executor> executor,
                                                          std::shared_ptr<const Program> program);
  ~Executable();

  const Program& program() const;
  const std::shared_ptr<Executor>& executor() const { return executor_; }

  // Takes the argument leaves and gives the result leaves at once, as buffers that are not ready.
  // They may be passed to further runs, and a device's runs take turns in the order of these calls.
  // Only the arguments' shapes are checked here. Any other error, that of an argument too, is found
  // by whoever waits for the run or reads a result. What `options` points to must outlive the run;
  // the executable need not.
  //
  // Move a donated argument in to have it updated in place; one that is still shared is copied
  // first.
  absl::StatusOr<PendingRun> RunAsync(std::vector<Buffer> arguments,
                                      const RunOptions& options = {}) const;
  // RunAsync and a wait. The waiting thread does the work itself, so it queues behind nothing but
  // its arguments. Whether it succeeds or fails, no work of it is left running.
  absl::StatusOr<std::vector<Buffer>> Run(std::vector<Buffer> arguments,
                                          const RunOptions& options = {}) const;
  // Replaces each argument that is not in its home, the space that `program().argument_shapes`
  // has for it, by a copy that is. Run does so too, so call this once for what several runs read.
  // It also reserves the disk space for a run, so that a full disk costs no donated argument.
  absl::Status MoveToHomes(std::vector<Buffer>& arguments) const;
  // Room for that argument in its home, with undefined contents.
  absl::StatusOr<Buffer> AllocateArgument(int64_t leaf) const;
  // What Run checks first, for a caller that would keep a donated argument that is rejected.
  absl::Status CheckArguments(const std::vector<Buffer>& arguments) const;

 private:
  Executable(std::shared_ptr<Executor> executor, std::shared_ptr<const LoadedProgram> loaded);

  absl::StatusOr<Buffer> AllocateOnDisk(const Shape& shape) const;
  absl::Status ReserveDisk(const std::vector<Buffer>& arguments) const;
  // The buffer that holds an argument's or a result's allocation during a run.
  absl::StatusOr<Buffer> Bind(const Allocation& allocation, const std::vector<Buffer>& arguments,
                              Stream& stream) const;

  std::shared_ptr<Executor> executor_;
  std::shared_ptr<const LoadedProgram> loaded_;
};

}  // namespace ferry
