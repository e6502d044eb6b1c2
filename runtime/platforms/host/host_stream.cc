#include "ferry/runtime/platforms/host/host_stream.h"

#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "ferry/runtime/device/current_step.h"
#include "ferry/runtime/device/downcast.h"
#include "ferry/runtime/platforms/host/host_device.h"
#include "ferry/runtime/platforms/host/work_queue.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

using Clock = SimulatedLink::Clock;
using MilestonePtr = std::shared_ptr<WorkQueue::Milestone>;

class HostEvent final : public Event {
 public:
  explicit HostEvent(bool for_timing) : for_timing_(for_timing) {}

  absl::Status Synchronize() override { return Await(); }

  absl::Status Await() const {
    const MilestonePtr point = milestone();
    if (point == nullptr) return absl::OkStatus();
    point->Await();
    return point->status();
  }

  absl::StatusOr<bool> HasHappened() const override {
    const MilestonePtr point = milestone();
    return point == nullptr || point->reached();
  }

  absl::StatusOr<double> MillisecondsSince(const Event& start) const override {
    FERRY_ASSIGN_OR_RETURN(const HostEvent* first, Downcast<const HostEvent>(start, "event"));
    FERRY_ASSIGN_OR_RETURN(const Clock::time_point from, first->Time());
    FERRY_ASSIGN_OR_RETURN(const Clock::time_point to, Time());
    return std::chrono::duration<double, std::milli>(to - from).count();
  }

  // Null until the event is recorded.
  MilestonePtr milestone() const {
    const std::scoped_lock lock(mutex_);
    return milestone_;
  }

  void set_milestone(MilestonePtr milestone) {
    const std::scoped_lock lock(mutex_);
    milestone_ = std::move(milestone);
  }

 private:
  absl::StatusOr<Clock::time_point> Time() const {
    const MilestonePtr point = milestone();
    if (for_timing_ && point != nullptr && point->reached()) return point->time();
    return absl::FailedPreconditionError("the event is not for timing, or has not happened");
  }

  const bool for_timing_;
  mutable std::mutex mutex_;
  MilestonePtr milestone_;
};

// A launch, with its own copy of the arguments.
struct KernelCall {
  static constexpr size_t kTypicalArguments = 12;

  absl::Status operator()() {
    absl::InlinedVector<void*, kTypicalArguments> pointers;
    for (uint64_t& value : values) pointers.push_back(&value);
    ParallelFor(blocks, [&](int64_t begin, int64_t end) { function(pointers.data(), begin, end); });
    return absl::OkStatus();
  }

  CpuKernelFunction function;
  std::shared_ptr<const void> owner;
  int64_t blocks;
  absl::InlinedVector<uint64_t, kTypicalArguments> values;
};

void CopyOverLink(const RegionCopy& copy, SimulatedLink& link, Clock::time_point enqueued) {
  const Clock::time_point deadline = link.Book(copy.bytes(), enqueued, Clock::now());
  copy.RunOnThisThread();
  std::this_thread::sleep_until(deadline);
  link.Complete(deadline, Clock::now());
}

class HostStream final : public Stream {
 public:
  HostStream(HostDevice& device, std::shared_ptr<WorkQueue> queue)
      : device_(device), queue_(std::move(queue)) {}
  ~HostStream() override { queue_->Stop(); }

  Device& device() const override { return device_; }

  absl::Status CopyRegion(RegionCopy copy) override {
    FERRY_RETURN_IF_ERROR(CheckClaim(copy.from, "a copy's source"));
    FERRY_RETURN_IF_ERROR(CheckClaim(copy.to, "a copy's destination"));
    SimulatedLink* link = device_.LinkInto(copy.to.space);
    const Clock::time_point enqueued = link != nullptr ? Clock::now() : Clock::time_point();
    return Add([copy = std::move(copy), link, enqueued] {
      // Between the spaces one thread does it, like a copy engine, and kernels keep the others.
      if (copy.from.space == copy.to.space) {
        copy.RunOnThreadPool();
      } else if (link != nullptr) {
        CopyOverLink(copy, *link, enqueued);
      } else {
        copy.RunOnThisThread();
      }
      return absl::OkStatus();
    });
  }

  absl::Status Fill(DeviceMemory memory, uint8_t byte) override {
    FERRY_RETURN_IF_ERROR(CheckClaim(memory, "a fill's destination"));
    return Add([memory, byte] {
      FillOnThreadPool(memory, byte);
      return absl::OkStatus();
    });
  }

  absl::Status Launch(const Kernel& kernel, LaunchDimensions dimensions,
                      absl::Span<void* const> arguments) override {
    FERRY_ASSIGN_OR_RETURN(const HostKernel* own, Downcast<const HostKernel>(kernel, "kernel"));
    if (dimensions.blocks < 0) {
      return absl::InvalidArgumentError(Cat("cannot launch ", dimensions.blocks, " blocks"));
    }
    KernelCall call = {own->function, own->owner, dimensions.blocks};
    for (const void* argument : arguments) {
      std::memcpy(&call.values.emplace_back(), argument, sizeof(uint64_t));
    }
    return Add(std::move(call));
  }

  absl::Status Call(std::function<void()> callback) override {
    queue_->AddCallback(std::move(callback));
    return absl::OkStatus();
  }

  absl::Status RunOnCpu(std::function<absl::Status()> task) override {
    return Add(CurrentStep::Owning(std::move(task)));
  }

  absl::Status Record(Event& event) override {
    FERRY_ASSIGN_OR_RETURN(HostEvent * own, Downcast<HostEvent>(event, "event"));
    own->set_milestone(queue_->AddMilestone());
    return absl::OkStatus();
  }

  absl::Status Wait(const Event& event) override {
    FERRY_ASSIGN_OR_RETURN(const HostEvent* own, Downcast<const HostEvent>(event, "event"));
    if (MilestonePtr milestone = own->milestone()) queue_->AddWait(std::move(milestone));
    return absl::OkStatus();
  }

  absl::Status Synchronize() override {
    absl::Status status = queue_->Finish();
    status.Update(device_.OnSynchronized());
    return status;
  }

 private:
  absl::Status Add(std::function<absl::Status()> task) {
    queue_->Add(std::move(task));
    return absl::OkStatus();
  }

  absl::Status CheckClaim(DeviceMemory memory, std::string_view role) const {
    const absl::Status status = device_.CheckClaim(memory);
    if (status.ok()) return absl::OkStatus();
    return absl::InvalidArgumentError(Cat("in ", role, ": ", status.message()));
  }

  HostDevice& device_;
  const std::shared_ptr<WorkQueue> queue_;
};

class ImmediateStream final : public Stream {
 public:
  explicit ImmediateStream(Device& device) : device_(device) {}

  Device& device() const override { return device_; }

  absl::Status CopyRegion(RegionCopy copy) override {
    copy.RunOnThreadPool();
    return absl::OkStatus();
  }

  absl::Status Fill(DeviceMemory memory, uint8_t byte) override {
    FillOnThreadPool(memory, byte);
    return absl::OkStatus();
  }

  absl::Status Launch(const Kernel& kernel, LaunchDimensions dimensions,
                      absl::Span<void* const> arguments) override {
    FERRY_ASSIGN_OR_RETURN(const HostKernel* own, Downcast<const HostKernel>(kernel, "kernel"));
    ParallelFor(dimensions.blocks,
                [&](int64_t begin, int64_t end) { own->function(arguments.data(), begin, end); });
    return absl::OkStatus();
  }

  absl::Status Call(std::function<void()> callback) override {
    callback();
    return absl::OkStatus();
  }

  absl::Status RunOnCpu(std::function<absl::Status()> task) override { return task(); }

  absl::Status Record(Event& event) override {
    FERRY_ASSIGN_OR_RETURN(HostEvent * own, Downcast<HostEvent>(event, "event"));
    own->set_milestone(nullptr);
    return absl::OkStatus();
  }

  absl::Status Wait(const Event& event) override {
    FERRY_ASSIGN_OR_RETURN(const HostEvent* own, Downcast<const HostEvent>(event, "event"));
    return own->Await();
  }

  absl::Status Synchronize() override { return absl::OkStatus(); }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<Stream> MakeImmediateStream(Device& device) {
  return std::make_unique<ImmediateStream>(device);
}

absl::StatusOr<std::unique_ptr<Stream>> MakeHostStream(HostDevice& device) {
  FERRY_ASSIGN_OR_RETURN(std::shared_ptr<WorkQueue> queue, WorkQueue::Start());
  return std::make_unique<HostStream>(device, std::move(queue));
}

std::unique_ptr<Event> MakeHostEvent(bool for_timing) {
  return std::make_unique<HostEvent>(for_timing);
}

}  // namespace ferry
