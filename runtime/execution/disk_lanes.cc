#include "ferry/runtime/execution/disk_lanes.h"

#include <utility>

#include "ferry/runtime/device/current_step.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

absl::Status DiskLanes::Enqueue(const DiskArray& array, const DiskTransfer& transfer,
                                Stream& stream) {
  auto task = [&array, transfer] { return Transfer(array, transfer); };
  if (IsCpu(stream.device().description().platform)) return stream.RunOnCpu(std::move(task));
  return stream.Call([this, task = CurrentStep::Owning(std::move(task))] {
    if (has_failed_) return;
    const absl::Status status = task();
    const std::scoped_lock lock(mutex_);
    failure_.Update(status);
    has_failed_ = !failure_.ok();
  });
}

absl::Status DiskLanes::status() const {
  if (!has_failed_) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return failure_;
}

}  // namespace ferry
