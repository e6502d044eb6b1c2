#pragma once

#include <pthread.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "ferry/support/progress.h"

namespace ferry {

// While it lives, says on standard error what `progress` is doing, if that is a terminal and the
// work takes more than two seconds. Nothing else may print meanwhile.
class ProgressLine {
 public:
  explicit ProgressLine(std::shared_ptr<Progress> progress);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

 private:
  static void* Show(void* self);

  std::shared_ptr<Progress> progress_;
  std::optional<pthread_t> thread_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
};

}  // namespace ferry
