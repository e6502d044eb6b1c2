// Streams, which run work in order beside the caller, and the events that order them.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/runtime/device/copy_region.h"
#include "ferry/runtime/device/device_memory.h"
#include "ferry/runtime/device/kernel.h"

namespace ferry {

class Device;

// A point in a stream's work. Recording it again does not affect waits that are already enqueued,
// and waiting for one that was never recorded does nothing.
class Event {
 public:
  virtual ~Event() = default;
  virtual absl::Status Synchronize() = 0;
  // Whether Synchronize would return at once.
  virtual absl::StatusOr<bool> HasHappened() const = 0;
  // Both events were created for timing and have happened.
  virtual absl::StatusOr<double> MillisecondsSince(const Event& start) const = 0;
};

// Work that runs in order, beside the caller. Thread-safe. A method's error is about enqueuing; an
// error in the work itself comes from the next Synchronize. Until then it also fails the events
// recorded after it and the streams that wait for those, which skip their work but still reach
// their events and callbacks. Destruction waits for the work.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual Device& device() const = 0;

  // The memories are of one size and do not overlap, and their spaces give the direction. Host
  // memory may be pageable, at the cost of speed and, on a GPU, of a wait for the stream.
  absl::Status Copy(DeviceMemory from, DeviceMemory to);
  // Each memory starts at the region's first byte and reaches at least to its last.
  absl::Status CopyStrided(DeviceMemory from, DeviceMemory to, const StridedRegion& region);
  // What Copy and CopyStrided call, once they have checked their arguments.
  virtual absl::Status CopyRegion(RegionCopy copy) = 0;
  virtual absl::Status Fill(DeviceMemory memory, uint8_t byte) = 0;

  // `arguments[i]` points to the value of argument i, which is 8 bytes wide and is copied now.
  virtual absl::Status Launch(const Kernel& kernel, LaunchDimensions dimensions,
                              absl::Span<void* const> arguments) = 0;
  // `callback` must not use the device.
  virtual absl::Status Call(std::function<void()> callback) = 0;

  // How libraries enqueue their work. On a GPU they take the CUstream or hipStream_t, after
  // Device::MakeCurrent; elsewhere that is null, and they hand over a task, which may use the
  // thread pool and may touch both memory spaces.
  virtual void* native_handle() const { return nullptr; }
  virtual absl::Status RunOnCpu(std::function<absl::Status()> task) = 0;

  virtual absl::Status Record(Event& event) = 0;
  virtual absl::Status Wait(const Event& event) = 0;
  virtual absl::Status Synchronize() = 0;
};

}  // namespace ferry
