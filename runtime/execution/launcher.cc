#include "ferry/runtime/execution/launcher.h"

#include <optional>

#include "absl/container/inlined_vector.h"
#include "ferry/runtime/checks/shuffler.h"
#include "ferry/runtime/checks/use_checker.h"
#include "ferry/runtime/collectives/peers.h"
#include "ferry/runtime/device/current_step.h"
#include "ferry/runtime/device/profiler_range.h"
#include "ferry/runtime/disk/disk_store.h"
#include "ferry/runtime/execution/direct_loop.h"
#include "ferry/runtime/execution/disk_lanes.h"
#include "ferry/runtime/execution/host_job.h"
#include "ferry/runtime/execution/tracer.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/uses.h"
#include "ferry/support/out_of_memory.h"

namespace ferry {
namespace {

std::string RoleOf(const Allocation& allocation) {
  if (allocation.result) return Cat("result ", *allocation.result);
  return allocation.argument ? Cat("parameter ", *allocation.argument) : "temporaries";
}

bool IsHostCallStep(const Thunk& thunk) {
  const StepTraits traits = thunk.traits();
  return traits.starts != nullptr || traits.finishes != nullptr;
}

class Launcher final : public RunState {
 public:
  Launcher(const LoadedProgram& loaded, Lanes& lanes, const RunOptions& options)
      : loaded_(loaded),
        lanes_(lanes),
        options_(options),
        shuffler_(options.shuffle ? std::make_unique<Shuffler>(loaded.program(), *options.shuffle)
                                  : nullptr),
        schedule_(shuffler_ ? shuffler_->schedule() : loaded.schedule()),
        tracer_(options.trace ? std::make_unique<Tracer>() : nullptr),
        loops_(loaded.program().loop_count) {}

  absl::Status Run(Binder bind) {
    lanes_.Begin(options_.stream, schedule_.slot_count);
    const absl::StatusOr<Stream*> compute = lanes_.stream(Lane::kCompute);
    FERRY_RETURN_IF_ERROR(WithContext("starting the run", compute.status()));
    compute_ = *compute;
    // Whatever happens, the streams must end before the memory that they use is freed.
    absl::Status status = CatchingOutOfMemory([&] {
      FERRY_RETURN_IF_ERROR(Prepare(bind));
      if (options_.peers != nullptr) FERRY_RETURN_IF_ERROR(options_.peers->Meet(loaded_.device()));
      return Enqueue(schedule_.steps);
    });
    status.Update(Drain(/*after_failure=*/!status.ok()));
    status.Update(UnseenFailure());
    status.Update(FreeTemporaries());
    FERRY_RETURN_IF_ERROR(OpenToBlame(status));
    return Report();
  }

  DeviceMemory Resolve(const Slice& slice) override {
    const DeviceMemory memory = Locate(slice);
    return checker_ != nullptr ? checker_->Redirect(slice, memory) : memory;
  }

  const Kernel& kernel(std::string_view name) const override { return loaded_.kernel(name); }
  LoopState& loop(int32_t number) override { return loops_[number]; }

  absl::StatusOr<Dims> Evaluate(const ScalarFormula& formula) override {
    return formula.Evaluate([this](const ScalarExpr& leaf) -> absl::StatusOr<int64_t> {
      if (leaf.kind == ScalarExpr::Kind::kIteration) return loops_[leaf.value].iteration;
      return lanes_.ReadScalar(Locate(leaf.slice));
    });
  }

  absl::Status Load(const Slice& slice, void* destination) override {
    return lanes_.Read(Locate(slice), destination);
  }

  void CountCopy(MemorySpace from, MemorySpace to, int64_t bytes) override {
    if (from == to) return;
    if (from == MemorySpace::kDisk || to == MemorySpace::kDisk) {
      (to == MemorySpace::kDisk ? statistics_.disk_write_bytes : statistics_.disk_read_bytes) +=
          bytes;
      return;
    }
    (to == MemorySpace::kHost ? statistics_.d2h_bytes : statistics_.h2d_bytes) += bytes;
  }

  absl::Status TransferDisk(int32_t allocation, const DiskTransfer& transfer,
                            Stream& stream) override {
    return disk_.Enqueue(*static_cast<const DiskArray*>(memories_[allocation].data), transfer,
                         stream);
  }

  Peers* peers() override { return options_.peers; }

  absl::Status EnqueueBody(int64_t index) override { return Enqueue(current_.step->bodies[index]); }

  absl::Status StartHostCall(const HostCall& call, Stream& stream) override {
    std::unique_ptr<HostJob>& job = jobs_[&call];
    if (job == nullptr) {
      job = std::make_unique<HostJob>(
          HostJob::Setting{loaded_, *this, lanes_, options_, tracer_.get()}, *current_.step->thunk,
          call);
    }
    ++statistics_.host_compute_calls;
    const bool awaited_at_once =
        current_.next != nullptr && current_.next->traits().finishes == &call;
    return job->Start(stream, awaited_at_once);
  }

  absl::Status FinishHostCall(const HostCall& call, Stream& stream) override {
    return jobs_.at(&call)->Finish(stream);
  }

 private:
  struct Position {
    const Step* step = nullptr;
    const Thunk* next = nullptr;  // In the same sequence.
  };

  DeviceMemory Locate(const Slice& slice) const {
    const int64_t offset = slice.rotation.count > 1
                               ? SlotAt(slice, loops_[slice.rotation.loop].run_iteration).offset
                               : slice.offset;
    return slice.size > 0 ? memories_[slice.allocation].Part(offset, slice.size) : DeviceMemory();
  }

  int64_t SlotOf(int32_t event) const {
    const PlannedEvent& planned = schedule_.events[event];
    return planned.first_slot +
           (planned.count > 1 ? loops_[planned.loop].run_iteration % planned.count : 0);
  }

  absl::Status Prepare(Binder bind) {
    for (const Allocation& allocation : loaded_.program().allocations) {
      const absl::StatusOr<DeviceMemory> memory = Obtain(allocation, bind);
      if (!memory.ok()) return WithContext(Cat("allocating ", RoleOf(allocation)), memory.status());
      memories_.push_back(*memory);
    }
    if (tracer_) return tracer_->Start(*compute_);
    // The memory is ready only in the order of the compute lane.
    if (schedule_.compute_only) return absl::OkStatus();
    return WithContext("starting the run", compute_->Synchronize());
  }

  absl::StatusOr<DeviceMemory> Obtain(const Allocation& allocation, Binder bind) {
    if (allocation.constants) return loaded_.constants(std::ssize(memories_));
    if (!allocation.is_temporary()) return bind(allocation, *compute_);
    if (allocation.size == 0) return DeviceMemory{.space = allocation.space};
    if (allocation.space != MemorySpace::kDisk) {
      return loaded_.device().default_pool(allocation.space).Allocate(allocation.size, *compute_);
    }
    FERRY_ASSIGN_OR_RETURN(DiskStore * store, loaded_.disk_store());
    FERRY_ASSIGN_OR_RETURN(disk_temporaries_.emplace_back(), store->Allocate(allocation.size));
    return MemoryOf(*disk_temporaries_.back());
  }

  absl::Status Enqueue(const std::vector<Step>& steps) {
    // Also here, for a loop with nothing in it.
    FERRY_RETURN_IF_ERROR(CheckCancellation());
    const Position outer = current_;
    for (size_t i = 0; i < steps.size(); ++i) {
      current_ = {&steps[i], i + 1 < steps.size() ? steps[i + 1].thunk : nullptr};
      FERRY_RETURN_IF_ERROR(Blame(steps[i].thunk->name(), EnqueueStep(steps[i])));
    }
    current_ = outer;
    return absl::OkStatus();
  }

  absl::Status CheckCancellation() const {
    const bool cancelled = options_.cancel != nullptr && options_.cancel->load();
    return cancelled ? CancelledRun() : absl::OkStatus();
  }

  // The steps that a CPU has queued may take minutes. After a failure its stream skips them.
  absl::Status AddCancellationPoint(Stream& stream) {
    constexpr int64_t kStepsBetween = 8;
    if (options_.cancel == nullptr || ++steps_ % kStepsBetween != 0 ||
        !IsCpu(loaded_.device().description().platform)) {
      return absl::OkStatus();
    }
    return stream.RunOnCpu([this] { return CheckCancellation(); });
  }

  // On a GPU, steps go on after a read or a collective has failed.
  absl::Status UnseenFailure() const {
    FERRY_RETURN_IF_ERROR(disk_.status());
    return options_.peers != nullptr ? options_.peers->status() : absl::OkStatus();
  }

  // Steps after an unseen failure compute garbage, so one with a side effect first waits to learn
  // whether there was any.
  absl::Status GuardSideEffect(const Thunk& thunk, Stream& stream) {
    if (loaded_.footprint().disk_bytes == 0 && options_.peers == nullptr) return absl::OkStatus();
    if (!thunk.traits().has_side_effect) return absl::OkStatus();
    FERRY_RETURN_IF_ERROR(stream.Synchronize());
    return UnseenFailure();
  }

  absl::Status EnqueueStep(const Step& step) {
    FERRY_RETURN_IF_ERROR(CheckCancellation());
    FERRY_RETURN_IF_ERROR(UnseenFailure());
    const CurrentStep label(step.thunk->name());
    std::optional<ProfilerRange> range;
    if (options_.profiler_ranges) range.emplace(step.thunk->name());
    if (step.has_loads) FERRY_RETURN_IF_ERROR(AwaitLoads(step));
    FERRY_RETURN_IF_ERROR(step.lane == Lane::kLauncher ? RunOnLauncher(step) : EnqueueOnLane(step));
    return Record(step.records);
  }

  absl::Status RunOnLauncher(const Step& step) {
    const bool watches_steps =
        shuffler_ || tracer_ || options_.check_uses || options_.profiler_ranges;
    const std::optional<DirectLoopOrder> order =
        watches_steps ? std::nullopt : AsDirectLoop(loaded_, step);
    if (!order) return step.thunk->Enqueue({*compute_, *this});
    FERRY_RETURN_IF_ERROR(lanes_.Pace(Lane::kCompute));
    FERRY_RETURN_IF_ERROR(Wait(Lane::kCompute, order->waits));
    FERRY_RETURN_IF_ERROR(
        EnqueueDirectLoop(loaded_, step, memories_, loops_, options_.cancel, *compute_));
    FERRY_RETURN_IF_ERROR(Record(order->records));
    if (!order->has_loads) return absl::OkStatus();
    ++statistics_.synchronizations;
    return compute_->Synchronize();
  }

  absl::Status Record(const EventList& events) {
    for (const int32_t event : events) {
      FERRY_RETURN_IF_ERROR(lanes_.Record(SlotOf(event), schedule_.events[event].lane));
    }
    return absl::OkStatus();
  }

  absl::Status AwaitLoads(const Step& step) {
    ++statistics_.synchronizations;
    const auto wait = [&] { return Wait(Lane::kLauncher, step.load_waits); };
    return tracer_ ? tracer_->OnThisThread(*step.thunk, Lane::kLauncher, wait) : wait();
  }

  absl::Status Wait(Lane lane, const EventList& events) {
    for (const int32_t event : events) FERRY_RETURN_IF_ERROR(lanes_.Wait(lane, SlotOf(event)));
    return absl::OkStatus();
  }

  absl::Status EnqueueOnLane(const Step& step) {
    const Thunk& thunk = *step.thunk;
    FERRY_ASSIGN_OR_RETURN(Stream * stream, lanes_.stream(step.lane));
    FERRY_RETURN_IF_ERROR(lanes_.Pace(step.lane));
    FERRY_RETURN_IF_ERROR(Wait(step.lane, step.waits));
    FERRY_RETURN_IF_ERROR(AddCancellationPoint(*stream));
    FERRY_RETURN_IF_ERROR(GuardSideEffect(thunk, *stream));
    if (shuffler_) FERRY_RETURN_IF_ERROR(shuffler_->MaybeDelay(*stream));
    const auto enqueue = [&] {
      return options_.check_uses && !IsHostCallStep(thunk) ? RunChecked(thunk, *stream)
                                                           : thunk.Enqueue({*stream, *this});
    };
    // A done has no work of its own.
    const bool timed = tracer_ && thunk.traits().finishes == nullptr;
    return timed ? tracer_->OnStream(thunk, step.lane, *stream, enqueue) : enqueue();
  }

  absl::Status RunChecked(const Thunk& thunk, Stream& stream) {
    FERRY_RETURN_IF_ERROR(stream.Synchronize());
    BufferUses uses = StreamUses(thunk);
    std::erase_if(uses, [&](const BufferUse& use) {
      return Place(loaded_.program(), use.slice).space == MemorySpace::kDisk;
    });
    UseChecker checker(uses, [this](const Slice& slice) { return Locate(slice); });
    const RunStatistics before = statistics_;
    checker_ = &checker;
    const absl::Status status = checker.Check([&] {
      statistics_ = before;  // The step runs more than once, and counts once.
      absl::Status ran = thunk.Enqueue({stream, *this});
      ran.Update(stream.Synchronize());
      return ran;
    });
    checker_ = nullptr;
    return status;
  }

  absl::Status Drain(bool after_failure) {
    absl::Status status = lanes_.Drain();
    if (!after_failure) return status;
    // Host calls may be in flight, and go on to enqueue the copies of their results. The run has
    // its error already.
    for (const auto& [call, job] : jobs_) job->AwaitWorker().IgnoreError();
    status.Update(lanes_.Drain());
    return status;
  }

  absl::Status FreeTemporaries() {
    absl::Status status;
    for (size_t i = 0; i < memories_.size(); ++i) {
      const DeviceMemory& memory = memories_[i];
      if (!loaded_.program().allocations[i].is_temporary() || memory.size == 0 ||
          memory.space == MemorySpace::kDisk) {
        continue;
      }
      status.Update(loaded_.device().default_pool(memory.space).Free(memory, *compute_));
    }
    return WithContext("freeing temporaries", status);
  }

  absl::Status Report() {
    if (tracer_) {
      FERRY_ASSIGN_OR_RETURN(*options_.trace, tracer_->Finish());
    }
    if (options_.statistics != nullptr) {
      statistics_.device_peak_bytes = loaded_.footprint().device_bytes;
      statistics_.host_peak_bytes = loaded_.footprint().host_bytes;
      statistics_.disk_peak_bytes = loaded_.footprint().disk_bytes;
      *options_.statistics = statistics_;
    }
    return absl::OkStatus();
  }

  const LoadedProgram& loaded_;
  Lanes& lanes_;
  const RunOptions& options_;
  const std::unique_ptr<Shuffler> shuffler_;
  const Schedule& schedule_;
  const std::unique_ptr<Tracer> tracer_;
  UseChecker* checker_ = nullptr;

  Stream* compute_ = nullptr;
  absl::InlinedVector<DeviceMemory, 32> memories_;  // For each allocation.
  std::vector<DiskArrayPtr> disk_temporaries_;
  DiskLanes disk_;
  absl::InlinedVector<LoopState, 8> loops_;
  absl::flat_hash_map<const HostCall*, std::unique_ptr<HostJob>> jobs_;
  Position current_;
  int64_t steps_ = 0;
  RunStatistics statistics_;
};

}  // namespace

absl::Status Launch(const LoadedProgram& loaded, Lanes& lanes, Binder bind,
                    const RunOptions& options) {
  return Launcher(loaded, lanes, options).Run(bind);
}

}  // namespace ferry
