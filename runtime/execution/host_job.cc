#include "ferry/runtime/execution/host_job.h"

#include <utility>

#include "ferry/runtime/device/current_step.h"
#include "ferry/runtime/execution/host_worker.h"

namespace ferry {

HostJob::HostJob(const Setting& setting, const Thunk& start, const HostCall& call)
    : setting_(setting), start_(start), call_(call) {}

absl::Status HostJob::Start(Stream& stream, bool awaited_at_once) {
  FERRY_RETURN_IF_ERROR(PrepareUploads());
  FERRY_RETURN_IF_ERROR(StageArguments(stream));
  awaited_stream_ = awaited_at_once ? &stream : nullptr;
  return awaited_at_once ? absl::OkStatus() : HandOver(stream);
}

absl::Status HostJob::StageArguments(Stream& stream) {
  RunState& run = setting_.run;
  arguments_.clear();
  for (const HostOperand& argument : call_.arguments) {
    const DeviceMemory memory = arguments_.emplace_back(run.Resolve(argument.host_slice()));
    if (!argument.staging || memory.size == 0) continue;
    run.CountCopy(MemorySpace::kDevice, MemorySpace::kHost, memory.size);
    FERRY_RETURN_IF_ERROR(stream.Copy(run.Resolve(argument.slice), memory));
  }
  return absl::OkStatus();
}

// Only the launching thread may use the run and its lanes, so it looks everything up beforehand.
absl::Status HostJob::PrepareUploads() {
  RunState& run = setting_.run;
  results_.clear();
  uploads_.clear();
  for (const HostOperand& result : call_.results) {
    const DeviceMemory memory = results_.emplace_back(run.Resolve(result.host_slice()));
    if (!result.staging || memory.size == 0) continue;
    run.CountCopy(MemorySpace::kHost, MemorySpace::kDevice, memory.size);
    uploads_.push_back({memory, run.Resolve(result.slice)});
  }
  if (uploads_.empty()) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(upload_stream_, setting_.lanes.stream(Lane::kHostToDevice));
  return EnsureEvent(uploaded_);
}

absl::Status HostJob::EnsureEvent(Event*& event) {
  if (event == nullptr) {
    FERRY_ASSIGN_OR_RETURN(event, setting_.lanes.TakeEvent());
  }
  return absl::OkStatus();
}

// A stream that has failed may run its callbacks or drop them. The event before the callback tells
// the worker of the failure, and the one after it tells Finish that no callback is still to come.
absl::Status HostJob::HandOver(Stream& stream) {
  FERRY_RETURN_IF_ERROR(EnsureEvent(staged_));
  FERRY_RETURN_IF_ERROR(EnsureEvent(handed_over_));
  FERRY_RETURN_IF_ERROR(stream.Record(*staged_));
  FERRY_RETURN_IF_ERROR(stream.Call([this] {
    const std::scoped_lock lock(mutex_);
    with_worker_ = true;
    setting_.caller.host_worker().Submit([this] { RunOnWorker(); });
  }));
  return stream.Record(*handed_over_);
}

void HostJob::RunOnWorker() {
  absl::Status status = staged_->Synchronize();
  if (status.ok()) status = RunAndUpload();
  const std::scoped_lock lock(mutex_);
  status_ = std::move(status);
  with_worker_ = false;
  resolved_.notify_one();  // Under the lock, since the waiter goes on to destroy this object.
}

absl::Status HostJob::RunAndUpload() {
  Tracer* tracer = setting_.tracer;
  {
    const std::scoped_lock lock(setting_.caller.host_worker().turn());
    const auto run = [this] { return RunProgram(); };
    FERRY_RETURN_IF_ERROR(tracer ? tracer->OnThisThread(start_, Lane::kHostCompute, run) : run());
  }
  if (uploads_.empty()) return absl::OkStatus();
  const auto upload = [this] { return Upload(); };
  return tracer ? tracer->OnStream(start_, Lane::kHostToDevice, *upload_stream_, upload) : upload();
}

absl::Status HostJob::RunProgram() {
  const auto bind = [&](const Allocation& allocation,
                        Stream& stream) -> absl::StatusOr<DeviceMemory> {
    const auto as_its_own = [&](DeviceMemory memory) {
      return DeviceMemory{memory.data, memory.size, allocation.space};
    };
    if (!allocation.result) return as_its_own(arguments_[*allocation.argument]);
    const DeviceMemory result = as_its_own(results_[*allocation.result]);
    if (allocation.argument && arguments_[*allocation.argument].data != result.data) {
      FERRY_RETURN_IF_ERROR(stream.Copy(as_its_own(arguments_[*allocation.argument]), result));
    }
    return result;
  };
  const RunOptions& options = setting_.options;
  return setting_.caller.callee(*call_.program)
      .Run(bind, {.cancel = options.cancel,
                  .profiler_ranges = options.profiler_ranges,
                  .shuffle = options.shuffle,
                  .check_uses = options.check_uses});
}

absl::Status HostJob::Upload() {
  const CurrentStep label(start_.name());
  for (const auto& [from, to] : uploads_) FERRY_RETURN_IF_ERROR(upload_stream_->Copy(from, to));
  return upload_stream_->Record(*uploaded_);
}

absl::Status HostJob::Finish(Stream& stream) {
  if (awaited_stream_ != nullptr) {
    FERRY_RETURN_IF_ERROR(awaited_stream_->Synchronize());
    FERRY_RETURN_IF_ERROR(RunAndUpload());
  } else {
    FERRY_RETURN_IF_ERROR(handed_over_->Synchronize());
    FERRY_RETURN_IF_ERROR(AwaitWorker());
  }
  return uploads_.empty() ? absl::OkStatus() : stream.Wait(*uploaded_);
}

absl::Status HostJob::AwaitWorker() {
  std::unique_lock lock(mutex_);
  resolved_.wait(lock, [this] { return !with_worker_; });
  return status_;
}

}  // namespace ferry
