#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "ferry/runtime/device/device.h"

namespace ferry {

// The host platform, with one operation made to fail, and a watch on what its streams are doing.
class FaultyDevice final : public Device {
 public:
  // It may claim to be another platform, whose ways the runtime then takes.
  explicit FaultyDevice(Platform claimed = Platform::kHost);
  ~FaultyDevice() override;

  // Fails the operation after the next `count`. A `late` failure comes from the work itself rather
  // than from enqueuing it.
  void FailAfter(int64_t count, bool late);
  // Cancels FailAfter. Returns whether its failure had happened.
  bool Disarm() { return countdown_.exchange(-1) < 0; }
  // Counts one operation, and fails if its turn has come.
  absl::Status MaybeFail(std::string_view operation);

  // Streams, events and allocations outside the pools.
  int64_t objects_created() const { return objects_created_; }
  int64_t unfinished_work() const { return unfinished_work_; }
  int64_t frees_during_work() const { return frees_during_work_; }

  const DeviceDescription& description() const override { return description_; }
  absl::StatusOr<std::optional<int64_t>> FreeMemory() override { return inner_->FreeMemory(); }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes, MemorySpace space) override;
  absl::Status Deallocate(DeviceMemory memory) override { return inner_->Deallocate(memory); }
  MemoryPool& default_pool(MemorySpace space) override { return *pools_[static_cast<int>(space)]; }
  absl::StatusOr<std::shared_ptr<MemoryPool>> CreatePool(const PoolOptions& options) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent(bool for_timing) override;
  absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> Load(const KernelImage& image) override;

 private:
  class FaultyPool;
  class FaultyStream;

  std::unique_ptr<Device> inner_;
  DeviceDescription description_;
  std::array<std::unique_ptr<MemoryPool>, 2> pools_;
  std::atomic<int64_t> countdown_ = -1;
  std::atomic<bool> late_ = false;
  std::atomic<int64_t> objects_created_ = 0;
  std::atomic<int64_t> unfinished_work_ = 0;
  std::atomic<int64_t> frees_during_work_ = 0;
};

}  // namespace ferry
