#include "ferry/runtime/execution/executor.h"

#include <utility>

#include "ferry/runtime/execution/host_worker.h"
#include "ferry/runtime/execution/run_queue.h"

namespace ferry {

absl::StatusOr<std::shared_ptr<Executor>> Executor::Create(std::shared_ptr<Device> device) {
  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, device->CreateStream());
  return std::shared_ptr<Executor>(new Executor(std::move(device), std::move(stream)));
}

absl::StatusOr<std::shared_ptr<Executor>> Executor::Open(Platform platform,
                                                         const DeviceOptions& options) {
  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, OpenDevice(platform, options));
  return Create(std::move(device));
}

Executor::Executor(std::shared_ptr<Device> device, std::unique_ptr<Stream> buffer_stream)
    : device_(std::move(device)),
      buffer_stream_(std::move(buffer_stream)),
      run_queue_(std::make_unique<RunQueue>()) {}

Executor::~Executor() = default;

absl::StatusOr<HostWorker*> Executor::host_worker() {
  const std::scoped_lock lock(mutex_);
  if (host_worker_ == nullptr) {
    FERRY_ASSIGN_OR_RETURN(host_worker_, HostWorker::Start());
  }
  return host_worker_.get();
}

}  // namespace ferry
