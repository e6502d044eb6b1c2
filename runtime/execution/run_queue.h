#pragma once

#include <pthread.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "ferry/runtime/execution/completion.h"

namespace ferry {

// A device's runs and copies that nobody waits for yet. They take turns in the order of
// submission, on one thread that starts with the first of them. Thread-safe.
class RunQueue {
 public:
  using Job = std::function<absl::Status()>;
  // A brief job that finds the queue idle runs on the caller's thread, since waking another would
  // take longer.
  enum class Length : uint8_t { kBrief, kLong };

  // Submit holds up a caller that is this many jobs ahead, which bounds what they keep alive.
  static constexpr int kMostPending = 32;

  // While one exists, its thread's jobs run at once. For code that a job calls back, which would
  // otherwise wait behind that very job.
  class Reentry {
   public:
    Reentry();
    Reentry(const Reentry&) = delete;
    Reentry& operator=(const Reentry&) = delete;
    ~Reentry();

    static bool is_active();
  };

  RunQueue();
  RunQueue(const RunQueue&) = delete;
  RunQueue& operator=(const RunQueue&) = delete;
  ~RunQueue();  // Waits for the jobs, unless it is one of them that drops the queue.

  // Sets `done` once the job has run and has let go of all that it holds.
  void Submit(Job job, std::shared_ptr<Completion> done, Length length = Length::kLong);
  absl::Status RunAndWait(Job job);
  void Drain();

  // While Submit waits for room, it calls `is_impatient` now and then. If that gives true, the job
  // is queued although the queue is full.
  void set_impatience(bool (*is_impatient)());

 private:
  struct State;
  absl::Status StartThread();

  std::shared_ptr<State> state_;
  std::optional<pthread_t> thread_;
};

}  // namespace ferry
