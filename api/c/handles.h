// The handles of the C interface that more than one file uses.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "ferry/api/ferry_c.h"
#include "ferry/runtime/execution/buffer.h"

struct FerryDevice {
  std::shared_ptr<ferry::Executor> executor;
};

struct FerryBuffer {
  explicit FerryBuffer(ferry::Buffer buffer) : shape(buffer.shape()), buffer_(std::move(buffer)) {}

  absl::StatusOr<ferry::Buffer> Get() const {
    const std::scoped_lock lock(mutex_);
    if (buffer_) return *buffer_;
    return absl::InvalidArgumentError("the buffer was donated to an earlier run");
  }

  void Donate() {
    const std::scoped_lock lock(mutex_);
    buffer_.reset();
  }

  // The caller may read or change memory whose address it knows, so that has to stay where it is.
  void Anchor() const {
    const std::scoped_lock lock(mutex_);
    is_anchored_ = true;
  }

  void MoveTo(const ferry::Buffer& home) {
    const std::scoped_lock lock(mutex_);
    if (buffer_ && !is_anchored_) buffer_ = home;
  }

  ferry::MemorySpace space() const {
    const std::scoped_lock lock(mutex_);
    return (buffer_ ? buffer_->shape() : shape).space();
  }

  const ferry::Shape shape;

 private:
  mutable bool is_anchored_ = false;
  mutable std::mutex mutex_;
  std::optional<ferry::Buffer> buffer_;
};

namespace ferry {

inline absl::Status HandOver(absl::StatusOr<Buffer> buffer, FerryBuffer** handle) {
  FERRY_RETURN_IF_ERROR(buffer.status());
  *handle = new FerryBuffer(*std::move(buffer));
  return absl::OkStatus();
}

}  // namespace ferry
