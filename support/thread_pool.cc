#include "ferry/support/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <string>
#include <thread>

#include "absl/strings/numbers.h"
#include "ferry/support/control_group.h"
#include "ferry/support/environment.h"
#include "ferry/support/math.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/status.h"
#include "ferry/support/wait_point.h"

namespace ferry {
namespace {

constexpr int kCacheLine = 64;

int CountUsableCores() {
  constexpr int kMostThreads = 4096;
  const std::string given = EnvironmentVariable("FERRY_CPU_THREADS");
  if (int count = 0; absl::SimpleAtoi(given, &count) && count > 0) {
    return std::min(count, kMostThreads);
  }
  int64_t cores = std::thread::hardware_concurrency();
  if (cpu_set_t mask; sched_getaffinity(0, sizeof(mask), &mask) == 0) cores = CPU_COUNT(&mask);
  cores = std::min(cores, ReadControlGroupLimits().cores.value_or(cores));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

struct Loop {
  // Takes ranges until none is left. They shrink as the loop drains: few trips to the shared
  // counter at first, and threads that finish together at the end.
  void Drain() {
    while (true) {
      const int64_t left = count - next.load(std::memory_order_relaxed);
      if (left <= 0) return;
      const int64_t size = RoundUp(CeilDiv(left, shares), grain);
      const int64_t begin = next.fetch_add(size, std::memory_order_relaxed);
      try {
        if (begin < count) body(begin, std::min(begin + size, count));
      } catch (...) {
        if (!has_thrown.exchange(true)) thrown = std::current_exception();
        next = count;
      }
    }
  }

  absl::FunctionRef<void(int64_t, int64_t)> body;
  int64_t count;
  int64_t grain;
  int64_t shares;  // A range is one of this many parts of what is left.
  std::atomic<bool> has_thrown = false;
  std::exception_ptr thrown;  // For the caller, since on a worker it would end the process.
  alignas(kCacheLine) std::atomic<int64_t> next = 0;
};

// Where a loop is on offer. A loop lives on its caller's stack, so workers sign in before they look
// at it, and the caller leaves only when it has withdrawn the loop and all have signed out.
struct alignas(kCacheLine) Slot {
  std::atomic<bool> taken = false;
  std::atomic<Loop*> loop = nullptr;
  std::atomic<int> visitors = 0;
  WaitPoint deserted;
};

class ThreadPool {
 public:
  explicit ThreadPool(int workers) {
    // A worker that is not started only leaves more of each loop to the others. Under ulimit -v,
    // its stack and its heap would take address space that the program needs.
    constexpr int64_t kRoomToSpare = 512 * kMiB;
    for (int i = 0; i < workers && HasAddressSpaceFor(kRoomToSpare); ++i) {
      pthread_t thread;
      if (pthread_create(&thread, nullptr, Work, this) == 0) pthread_detach(thread);
    }
  }

  void Run(Loop& loop, int helpers) {
    const auto slot = std::ranges::find_if(slots_, [](Slot& s) { return !s.taken.exchange(true); });
    if (slot == slots_.end()) {
      loop.Drain();
      return;
    }
    slot->loop = &loop;
    ++offers_;
    offered_.Notify(helpers);
    loop.Drain();
    slot->loop = nullptr;
    slot->deserted.Await([&] { return slot->visitors == 0; });
    slot->taken = false;
  }

 private:
  [[noreturn]] static void* Work(void* self) {
    pthread_setname_np(pthread_self(), "ferry-worker");
    ThreadPool& pool = *static_cast<ThreadPool*>(self);
    while (true) {
      const uint64_t seen = pool.offers_;
      for (Slot& slot : pool.slots_) Visit(slot);
      pool.offered_.Await([&] { return pool.offers_ != seen; });
    }
  }

  static void Visit(Slot& slot) {
    if (slot.loop == nullptr) return;
    ++slot.visitors;
    if (Loop* loop = slot.loop) loop->Drain();
    if (--slot.visitors == 0) slot.deserted.Notify();
  }

  std::array<Slot, 32> slots_;
  alignas(kCacheLine) std::atomic<uint64_t> offers_ = 0;
  WaitPoint offered_;
};

}  // namespace

int UsableCoreCount() {
  static const int count = CountUsableCores();
  return count;
}

void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> body, int64_t grain) {
  FERRY_CHECK(grain > 0);
  if (count <= 0) return;
  const int64_t threads = std::min<int64_t>(UsableCoreCount(), CeilDiv(count, grain));
  if (threads == 1) {
    body(0, count);
    return;
  }
  // Never destroyed, so that loops may still run while the process exits.
  static ThreadPool& pool = *new ThreadPool(UsableCoreCount() - 1);
  Loop loop{.body = body, .count = count, .grain = grain, .shares = 4 * threads};
  pool.Run(loop, static_cast<int>(threads) - 1);
  if (loop.thrown) std::rethrow_exception(loop.thrown);
}

}  // namespace ferry
