#include "ferry/tools/progress_line.h"

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <utility>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr const char* kClearLine = "\r\033[K";
constexpr int kQuietSeconds = 2;
constexpr size_t kMostColumns = 70;  // A line that wraps could not be cleared.

}  // namespace

ProgressLine::ProgressLine(std::shared_ptr<Progress> progress) : progress_(std::move(progress)) {
  // Without a thread, the work goes on unwatched.
  if (pthread_t thread; progress_ != nullptr && isatty(STDERR_FILENO) != 0 &&
                        pthread_create(&thread, nullptr, Show, this) == 0) {
    thread_ = thread;
  }
}

ProgressLine::~ProgressLine() {
  if (!thread_) return;
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  pthread_join(*thread_, nullptr);
}

void* ProgressLine::Show(void* self) {
  ProgressLine& line = *static_cast<ProgressLine*>(self);
  std::unique_lock lock(line.mutex_);
  int seconds = 0;
  while (!line.ended_.wait_for(lock, std::chrono::seconds(1), [&] { return line.has_ended_; })) {
    if (++seconds < kQuietSeconds) continue;
    std::cerr << Cat(kClearLine, seconds,
                     " s: ", line.progress_->Describe().substr(0, kMostColumns));
  }
  if (seconds >= kQuietSeconds) std::cerr << kClearLine;
  return nullptr;
}

}  // namespace ferry
