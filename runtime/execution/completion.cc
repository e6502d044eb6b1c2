#include "ferry/runtime/execution/completion.h"

#include <utility>

#include "ferry/support/status.h"

namespace ferry {

const std::shared_ptr<Completion>& Completion::Done() {
  static const auto& done = *[] {
    auto* made = new std::shared_ptr<Completion>(std::make_shared<Completion>());
    (*made)->Set(absl::OkStatus());
    return made;
  }();
  return done;
}

absl::Status Completion::Await() {
  // Spinning would take a core from the kernels that are being waited for.
  if (!ready_) waiters_.Await([this] { return is_ready(); }, std::chrono::microseconds(20));
  return status_;
}

void Completion::OnReady(Callback callback) {
  if (!ready_) {
    const std::scoped_lock lock(mutex_);
    if (!ready_) {
      callbacks_.push_back(std::move(callback));
      return;
    }
  }
  callback(status_);
}

void Completion::Set(absl::Status status) {
  std::vector<Callback> callbacks;
  {
    const std::scoped_lock lock(mutex_);
    FERRY_CHECK(!ready_);
    status_ = std::move(status);
    ready_ = true;
    callbacks.swap(callbacks_);
  }
  waiters_.Notify();
  for (const Callback& callback : callbacks) callback(status_);
}

}  // namespace ferry
