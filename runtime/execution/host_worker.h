#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

class WorkQueue;

// The CPU as the place where one device's host programs run. They take turns, since each spreads
// over all cores. Thread-safe.
class HostWorker {
 public:
  static absl::StatusOr<std::unique_ptr<HostWorker>> Start();
  ~HostWorker();

  // Its "device memory" is ordinary memory.
  Device& cpu() const { return *cpu_; }

  // Runs `job` on the worker's thread. It uses no device, so a stream's callback may call it.
  void Submit(std::function<void()> job);

  // To be held while a host program runs, on whichever thread.
  std::mutex& turn() { return turn_; }

 private:
  HostWorker(std::unique_ptr<Device> cpu, std::shared_ptr<WorkQueue> queue);

  std::unique_ptr<Device> cpu_;
  std::shared_ptr<WorkQueue> queue_;
  std::mutex turn_;
};

}  // namespace ferry
