#include "ferry/runtime/platforms/host/work_queue.h"

#include <system_error>
#include <utility>

#include "ferry/support/out_of_memory.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Like a GPU's, the queue holds up a caller that is this far ahead, which bounds its memory.
constexpr int64_t kMaxUnfinished = 1 << 16;

}  // namespace

absl::StatusOr<std::shared_ptr<WorkQueue>> WorkQueue::Start() {
  auto queue = std::make_shared<WorkQueue>();
  if (const int error = pthread_create(&queue->thread_, nullptr, Serve, queue.get())) {
    return absl::ResourceExhaustedError(
        Cat("cannot start a stream's thread: ", std::generic_category().message(error)));
  }
  return queue;
}

void WorkQueue::Stop() {
  Finish().IgnoreError();
  stopping_ = true;
  work_available_.Notify();
  pthread_join(thread_, nullptr);
}

void WorkQueue::Add(std::function<absl::Status()> task) {
  if (unfinished_ >= kMaxUnfinished) AddMilestone()->Await();
  Push({std::move(task)});
}

void WorkQueue::AddCallback(std::function<void()> callback) {
  Push({.run =
            [callback = std::move(callback)] {
              callback();
              return absl::OkStatus();
            },
        .runs_after_failure = true});
}

void WorkQueue::AddWait(std::shared_ptr<Milestone> milestone) {
  if (milestone->queue_.get() == this) return;
  if (milestone->reached() && milestone->status().ok()) return;
  // It waits even after a failure, so that this queue's milestones still imply the other's.
  Push({.run =
            [milestone = std::move(milestone)] {
              milestone->Await();
              return milestone->failure_ ? milestone->failure_->status : absl::OkStatus();
            },
        .runs_after_failure = true});
}

std::shared_ptr<WorkQueue::Milestone> WorkQueue::AddMilestone() {
  auto milestone = std::make_shared<Milestone>(shared_from_this());
  if (unfinished_ == 0) {
    milestone->Reach();
  } else {
    Push({.run =
              [milestone] {
                milestone->Reach();
                return absl::OkStatus();
              },
          .runs_after_failure = true});
  }
  return milestone;
}

absl::Status WorkQueue::Finish() {
  if (unfinished_ > 0) AddMilestone()->Await();
  const std::scoped_lock lock(mutex_);
  if (failure_ == nullptr) return absl::OkStatus();
  failure_->taken = true;
  return std::exchange(failure_, nullptr)->status;
}

void* WorkQueue::Serve(void* self) {
  pthread_setname_np(pthread_self(), "ferry-stream");
  WorkQueue& queue = *static_cast<WorkQueue*>(self);
  while (!queue.stopping_) {
    queue.TryToRun(nullptr);
    queue.work_available_.Await(
        [&] { return queue.stopping_ || (queue.unfinished_ > 0 && !queue.running_); });
  }
  return nullptr;
}

void WorkQueue::Push(Task task) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    ++unfinished_;
  }
  if (!running_) work_available_.Notify();
}

void WorkQueue::TryToRun(const Milestone* goal) {
  if (running_.exchange(true)) return;
  std::unique_lock lock(mutex_);
  while (!tasks_.empty() && (goal == nullptr || !goal->reached())) {
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    const bool skipped = failure_ != nullptr && !task.runs_after_failure;
    lock.unlock();
    absl::Status status = skipped ? absl::OkStatus() : CatchingOutOfMemory(task.run);
    task.run = nullptr;  // What it holds is let go before anyone learns that it is done.
    lock.lock();
    if (!status.ok() && !failure_) failure_ = std::make_shared<Failure>(std::move(status));
    --unfinished_;
  }
  lock.unlock();
  running_ = false;
  if (unfinished_ > 0) work_available_.Notify();
}

std::shared_ptr<WorkQueue::Failure> WorkQueue::CurrentFailure() {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void WorkQueue::Milestone::Await() {
  if (reached_) return;
  queue_->TryToRun(this);
  waiters_.Await([this] { return reached(); });
}

absl::Status WorkQueue::Milestone::status() const {
  return failure_ && !failure_->taken ? failure_->status : absl::OkStatus();
}

void WorkQueue::Milestone::Reach() {
  failure_ = queue_->CurrentFailure();
  time_ = std::chrono::steady_clock::now();
  reached_ = true;
  waiters_.Notify();
}

}  // namespace ferry
