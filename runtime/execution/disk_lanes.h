#pragma once

#include <atomic>
#include <mutex>

#include "absl/status/status.h"
#include "ferry/runtime/device/stream.h"
#include "ferry/runtime/disk/disk_transfer.h"

namespace ferry {

// Puts one run's reads and writes on streams. It must outlive their work.
//
// Nothing can fail a GPU's stream from outside. There a failure is kept here, later transfers are
// skipped, and the launching thread has to ask.
class DiskLanes {
 public:
  absl::Status Enqueue(const DiskArray& array, const DiskTransfer& transfer, Stream& stream);
  absl::Status status() const;

 private:
  std::atomic<bool> has_failed_ = false;
  mutable std::mutex mutex_;
  absl::Status failure_;
};

}  // namespace ferry
