#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "ferry/support/wait_point.h"

namespace ferry {

// Tasks that run one at a time, in order: on the queue's own thread, or on a thread that waits for
// them and finds that one not yet at work. After a task fails, the rest are skipped until the
// error is taken. Thread-safe.
class WorkQueue : public std::enable_shared_from_this<WorkQueue> {
 public:
  class Milestone;

  // The queue runs until Stop, which waits for its tasks.
  static absl::StatusOr<std::shared_ptr<WorkQueue>> Start();
  void Stop();

  void Add(std::function<absl::Status()> task);
  // `callback` runs even after a failure.
  void AddCallback(std::function<void()> callback);
  // Later tasks wait for `milestone`, and inherit its failure.
  void AddWait(std::shared_ptr<Milestone> milestone);
  std::shared_ptr<Milestone> AddMilestone();

  // Waits for the tasks so far, and takes their error.
  absl::Status Finish();

 private:
  struct Failure {
    explicit Failure(absl::Status status) : status(std::move(status)) {}
    const absl::Status status;
    std::atomic<bool> taken = false;
  };

  struct Task {
    std::function<absl::Status()> run;
    bool runs_after_failure = false;
  };

  static void* Serve(void* self);
  void Push(Task task);
  // Runs tasks until `goal`, if any, is reached or none is left, unless another thread is at it.
  void TryToRun(const Milestone* goal);
  std::shared_ptr<Failure> CurrentFailure();

  pthread_t thread_{};
  WaitPoint work_available_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> running_ = false;    // Some thread has the right to run tasks.
  std::atomic<int64_t> unfinished_ = 0;  // Those in `tasks_`, and the one being run.

  std::mutex mutex_;
  std::deque<Task> tasks_;
  std::shared_ptr<Failure> failure_;
};

// A point in a queue's work. It may outlive the queue's thread.
class WorkQueue::Milestone {
 public:
  explicit Milestone(std::shared_ptr<WorkQueue> queue) : queue_(std::move(queue)) {}

  bool reached() const { return reached_; }
  void Await();

  // These two need the milestone reached. The error is forgotten once its queue has reported it.
  std::chrono::steady_clock::time_point time() const { return time_; }
  absl::Status status() const;

 private:
  friend class WorkQueue;
  void Reach();

  const std::shared_ptr<WorkQueue> queue_;
  std::shared_ptr<Failure> failure_;
  std::chrono::steady_clock::time_point time_;
  std::atomic<bool> reached_ = false;
  WaitPoint waiters_;
};

}  // namespace ferry
