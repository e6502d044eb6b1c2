#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>

#include "absl/functional/function_ref.h"

namespace ferry {

// Where threads wait for a condition on sequentially consistent atomics. Waiters spin briefly
// before they sleep, and notifying costs one load unless somebody is asleep.
class WaitPoint {
 public:
  // About the cost of a few trips through the scheduler, so spinning never wastes much more time
  // than sleeping would have.
  static constexpr std::chrono::microseconds kDefaultSpin{100};

  // Returns once `ready` has returned true.
  void Await(absl::FunctionRef<bool()> ready, std::chrono::microseconds spin = kDefaultSpin);

  // To be called after each change that may make a waiter ready.
  void Notify(int at_most = std::numeric_limits<int>::max()) {
    if (sleepers_.load() > 0) Wake(at_most);
  }

 private:
  void Wake(int at_most);

  std::atomic<uint32_t> generation_ = 0;
  std::atomic<int32_t> sleepers_ = 0;
};

}  // namespace ferry
