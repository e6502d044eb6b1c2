#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "ferry/support/wait_point.h"

namespace ferry {

// The end of some work that was started earlier, and how it went. Thread-safe.
class Completion {
 public:
  using Callback = std::function<void(const absl::Status&)>;

  // For work that has succeeded already.
  static const std::shared_ptr<Completion>& Done();

  bool is_ready() const { return ready_; }
  absl::Status Await();
  // Calls it now if the work is over, and else on the thread that ends it.
  void OnReady(Callback callback);

  // At most once.
  void Set(absl::Status status);

 private:
  std::mutex mutex_;
  std::atomic<bool> ready_ = false;
  absl::Status status_;
  std::vector<Callback> callbacks_;
  WaitPoint waiters_;
};

}  // namespace ferry
