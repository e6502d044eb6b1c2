#include "ferry/support/wait_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

namespace ferry {
namespace {

// After this, a spinning thread offers its core to whichever thread it may be waiting for.
constexpr std::chrono::microseconds kSelfishSpin{3};

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

bool SpinUntil(absl::FunctionRef<bool()> ready, std::chrono::microseconds limit) {
  const auto start = std::chrono::steady_clock::now();
  while (!ready()) {
    const auto elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed >= limit) return false;
    if (elapsed < kSelfishSpin) {
      Relax();
    } else {
      std::this_thread::yield();
    }
  }
  return true;
}

// Every way in which a futex call can fail amounts to a spurious wake-up.
void Futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

void WaitPoint::Await(absl::FunctionRef<bool()> ready, std::chrono::microseconds spin) {
  if (ready() || SpinUntil(ready, spin)) return;
  ++sleepers_;
  while (true) {
    const uint32_t seen = generation_.load();
    if (ready()) break;
    Futex(generation_, FUTEX_WAIT_PRIVATE, seen);
  }
  --sleepers_;
}

void WaitPoint::Wake(int at_most) {
  ++generation_;
  Futex(generation_, FUTEX_WAKE_PRIVATE, at_most);
}

}  // namespace ferry
