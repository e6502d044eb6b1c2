#include "ferry/runtime/execution/host_worker.h"

#include <utility>

#include "ferry/runtime/platforms/host/work_queue.h"

namespace ferry {

absl::StatusOr<std::unique_ptr<HostWorker>> HostWorker::Start() {
  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<Device> cpu, OpenDevice(Platform::kHost));
  FERRY_ASSIGN_OR_RETURN(std::shared_ptr<WorkQueue> queue, WorkQueue::Start());
  return std::unique_ptr<HostWorker>(new HostWorker(std::move(cpu), std::move(queue)));
}

HostWorker::HostWorker(std::unique_ptr<Device> cpu, std::shared_ptr<WorkQueue> queue)
    : cpu_(std::move(cpu)), queue_(std::move(queue)) {}

HostWorker::~HostWorker() { queue_->Stop(); }

void HostWorker::Submit(std::function<void()> job) { queue_->AddCallback(std::move(job)); }

}  // namespace ferry
