#include "ferry/support/progress.h"

#include <utility>

#include "ferry/support/strings.h"

namespace ferry {

std::shared_ptr<Progress>& Progress::OfThisThread() {
  thread_local std::shared_ptr<Progress> attached;
  return attached;
}

std::string Progress::Describe() const {
  const std::scoped_lock lock(mutex_);
  return passes_done_ < 0 ? stage_ : Cat(stage_, ", ", passes_done_, " passes done: ", pass_);
}

absl::Status Progress::Begin(std::string stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = std::move(stage);
  passes_done_ = -1;
  return status();
}

absl::Status Progress::Step(std::string_view pass) {
  const std::scoped_lock lock(mutex_);
  pass_ = pass;
  ++passes_done_;
  return status();
}

absl::Status Progress::status() const {
  return is_cancelled_ ? absl::CancelledError("the work was cancelled") : absl::OkStatus();
}

}  // namespace ferry
