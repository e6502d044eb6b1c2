#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "ferry/runtime/execution/lanes.h"
#include "ferry/runtime/execution/loaded_program.h"
#include "ferry/runtime/execution/tracer.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/runtime/program/run_state.h"

namespace ferry {

// One host call within one run, from its start to its done, as often as the run gets there.
// VerifyStructure has made sure that starts and dones alternate.
class HostJob {
 public:
  struct Setting {
    const LoadedProgram& caller;
    RunState& run;
    Lanes& lanes;
    const RunOptions& options;
    Tracer* tracer;  // Or null.
  };

  HostJob(const Setting& setting, const Thunk& start, const HostCall& call);

  // Stages the arguments on `stream`, which then hands the job to the worker. A job that is
  // `awaited_at_once` is left for Finish to run instead, which saves two trips between threads.
  absl::Status Start(Stream& stream, bool awaited_at_once);

  // Blocks until the program has run, and has `stream` wait for the copies of its device results.
  absl::Status Finish(Stream& stream);

  // Blocks until the worker is through with the job. The start's stream must have been drained.
  absl::Status AwaitWorker();

 private:
  struct Transfer {
    DeviceMemory from;
    DeviceMemory to;
  };

  absl::Status StageArguments(Stream& stream);
  absl::Status PrepareUploads();
  absl::Status HandOver(Stream& stream);
  void RunOnWorker();
  absl::Status RunAndUpload();
  absl::Status RunProgram();
  absl::Status Upload();
  absl::Status EnsureEvent(Event*& event);

  const Setting setting_;
  const Thunk& start_;
  const HostCall& call_;

  Stream* awaited_stream_ = nullptr;  // The start's, if Finish is to run the job.
  std::vector<DeviceMemory> arguments_;
  std::vector<DeviceMemory> results_;
  std::vector<Transfer> uploads_;
  Stream* upload_stream_ = nullptr;
  Event* staged_ = nullptr;
  Event* handed_over_ = nullptr;
  Event* uploaded_ = nullptr;

  std::mutex mutex_;
  std::condition_variable resolved_;
  bool with_worker_ = false;
  absl::Status status_;
};

}  // namespace ferry
