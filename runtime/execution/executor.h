#pragma once

#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

class HostWorker;
class RunQueue;

// A device, and what the buffers and executables on it share. They keep it alive. Thread-safe.
class Executor {
 public:
  static absl::StatusOr<std::shared_ptr<Executor>> Create(std::shared_ptr<Device> device);
  static absl::StatusOr<std::shared_ptr<Executor>> Open(Platform platform,
                                                        const DeviceOptions& options = {});
  ~Executor();

  Device& device() const { return *device_; }

  // Where buffers are allocated, filled and freed between runs.
  Stream& buffer_stream() const { return *buffer_stream_; }

  // Where the runs that nobody waits for take turns.
  RunQueue& run_queue() const { return *run_queue_; }

  // The CPU that runs this device's host compute. Started on first use.
  absl::StatusOr<HostWorker*> host_worker();

 private:
  Executor(std::shared_ptr<Device> device, std::unique_ptr<Stream> buffer_stream);

  std::shared_ptr<Device> device_;
  std::unique_ptr<Stream> buffer_stream_;
  std::mutex mutex_;
  std::unique_ptr<HostWorker> host_worker_;
  std::unique_ptr<RunQueue> run_queue_;
};

}  // namespace ferry
