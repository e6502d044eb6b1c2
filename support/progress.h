#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace ferry {

// What long work shares with whoever watches it: how far it is, and whether to stop. Thread-safe.
class Progress {
 public:
  // Compilations and runs that start on this thread report to this one. Null if there is none.
  static std::shared_ptr<Progress>& OfThisThread();

  // For the watcher.
  void Cancel() { is_cancelled_ = true; }
  std::string Describe() const;  // "planning, 212 passes done: fuse"

  // For the work. Both fail once it is cancelled.
  absl::Status Begin(std::string stage);
  absl::Status Step(std::string_view pass);
  const std::atomic<bool>& is_cancelled() const { return is_cancelled_; }

 private:
  absl::Status status() const;

  std::atomic<bool> is_cancelled_ = false;
  mutable std::mutex mutex_;
  std::string stage_ = "starting";
  std::string pass_;
  int64_t passes_done_ = -1;  // Until the stage's first pass begins.
};

}  // namespace ferry
