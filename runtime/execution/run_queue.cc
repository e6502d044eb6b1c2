#include "ferry/runtime/execution/run_queue.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <utility>

#include "ferry/support/out_of_memory.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

thread_local int reentries = 0;

struct Entry {
  void Run() {
    absl::Status status = CatchingOutOfMemory(job);
    job = nullptr;
    std::exchange(done, nullptr)->Set(std::move(status));
  }

  RunQueue::Job job;
  std::shared_ptr<Completion> done;
};

}  // namespace

// The thread shares it, since a job may hold the last reference to the queue's owner.
struct RunQueue::State {
  void Serve() {
    std::unique_lock lock(mutex);
    while (true) {
      has_work.wait(lock, [this] { return !is_busy && (is_closed || !entries.empty()); });
      if (entries.empty()) return;
      Entry next = std::move(entries.front());
      entries.pop_front();
      has_room.notify_one();
      Take(next, lock);
    }
  }

  void Take(Entry& entry, std::unique_lock<std::mutex>& lock) {
    is_busy = true;
    lock.unlock();
    entry.Run();
    lock.lock();
    is_busy = false;
  }

  void AwaitRoom(std::unique_lock<std::mutex>& lock) {
    constexpr std::chrono::milliseconds kPoll(200);
    bool gives_up = false;
    while (!gives_up &&
           !has_room.wait_for(lock, kPoll, [&] { return entries.size() < kMostPending; })) {
      const auto asks = is_impatient;
      lock.unlock();
      gives_up = asks != nullptr && asks();
      lock.lock();
    }
  }

  bool (*is_impatient)() = nullptr;
  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable has_room;
  std::deque<Entry> entries;
  bool is_busy = false;
  bool is_closed = false;
};

RunQueue::Reentry::Reentry() { ++reentries; }
RunQueue::Reentry::~Reentry() { --reentries; }
bool RunQueue::Reentry::is_active() { return reentries > 0; }

RunQueue::RunQueue() : state_(std::make_shared<State>()) {}

RunQueue::~RunQueue() {
  if (!thread_) return;
  {
    const std::scoped_lock lock(state_->mutex);
    state_->is_closed = true;
  }
  state_->has_work.notify_one();
  if (pthread_equal(*thread_, pthread_self()) != 0) {
    pthread_detach(*thread_);
  } else {
    pthread_join(*thread_, nullptr);
  }
}

void RunQueue::set_impatience(bool (*is_impatient)()) {
  const std::scoped_lock lock(state_->mutex);
  state_->is_impatient = is_impatient;
}

absl::Status RunQueue::StartThread() {
  const auto serve = [](void* argument) -> void* {
    pthread_setname_np(pthread_self(), "ferry-runs");
    const std::unique_ptr<std::shared_ptr<State>> state(
        static_cast<std::shared_ptr<State>*>(argument));
    (*state)->Serve();
    return nullptr;
  };
  auto* shared = new std::shared_ptr<State>(state_);
  pthread_t thread;
  if (const int error = pthread_create(&thread, nullptr, serve, shared)) {
    delete shared;
    return absl::ResourceExhaustedError(
        Cat("cannot start the thread for runs: ", std::generic_category().message(error)));
  }
  thread_ = thread;
  return absl::OkStatus();
}

void RunQueue::Submit(Job job, std::shared_ptr<Completion> done, Length length) {
  Entry entry = {std::exchange(job, nullptr), std::move(done)};
  if (Reentry::is_active()) {
    entry.Run();
    return;
  }
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (length == Length::kBrief && !state.is_busy && state.entries.empty()) {
    state.Take(entry, lock);
    if (state.entries.empty()) return;
  } else if (const absl::Status started = thread_ ? absl::OkStatus() : StartThread();
             started.ok()) {
    state.AwaitRoom(lock);
    state.entries.push_back(std::move(entry));
  } else {
    lock.unlock();
    entry.job = nullptr;
    entry.done->Set(started);
    return;
  }
  lock.unlock();
  state.has_work.notify_one();
}

absl::Status RunQueue::RunAndWait(Job job) {
  const auto done = std::make_shared<Completion>();
  Submit(std::move(job), done, Length::kBrief);
  return done->Await();
}

void RunQueue::Drain() { RunAndWait(absl::OkStatus).IgnoreError(); }

}  // namespace ferry
