#include "ferry/runtime/memory/event_pool.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "ferry/runtime/device/device.h"
#include "ferry/runtime/memory/arena.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

class EventPool final : public TrackedPool {
 public:
  EventPool(Device& device, MemorySpace space, const PoolOptions& options)
      : TrackedPool(device, space),
        zero_init_(options.zero_init),
        threshold_(options.release_threshold) {
    if (options.maximum_size > 0) maximum_ = options.maximum_size;
    if (options.wrapped) {
      arena_.emplace(*options.wrapped);
      maximum_ = threshold_ = options.wrapped->size;
    }
  }

  ~EventPool() override { device().WarnIfError(ReleaseAll()); }

  absl::StatusOr<PoolCounters> Counters() override {
    const std::scoped_lock lock(mutex_);
    FERRY_RETURN_IF_ERROR(CollectCompletedFrees());
    PoolCounters counters = counters_;
    if (arena_) counters.reserved = counters.reserved_high = maximum_;
    return counters;
  }

  absl::Status ResetHighWaterMarks() override {
    const std::scoped_lock lock(mutex_);
    FERRY_RETURN_IF_ERROR(CollectCompletedFrees());
    counters_.used_high = counters_.used;
    counters_.reserved_high = counters_.reserved;
    return absl::OkStatus();
  }

  absl::Status RaiseReleaseThreshold(int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    threshold_ = std::max(threshold_, bytes);
    return absl::OkStatus();
  }

  absl::Status Trim(int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    return ReleaseDownTo(bytes);
  }

  void KeepWithin(int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    soft_maximum_ = bytes;
  }

  absl::Status ReleaseExcess() override {
    const std::scoped_lock lock(mutex_);
    return ReleaseDownTo(threshold_);
  }

  absl::Status ReleaseAll() override {
    AwaitFrees();
    return Trim(0);
  }

 private:
  struct PendingFree {
    Lease lease;
    std::shared_ptr<Event> reached;
  };

  absl::StatusOr<DeviceMemory> AllocateBlock(int64_t bytes, Stream& stream) override {
    FERRY_ASSIGN_OR_RETURN(const std::optional<DeviceMemory> reused, Reuse(bytes, stream));
    if (reused) return *reused;
    FERRY_ASSIGN_OR_RETURN(const DeviceMemory block, Grow(bytes));
    absl::Status cleared = zero_init_ ? stream.Fill(block, 0) : absl::OkStatus();
    if (cleared.ok()) return block;
    const std::scoped_lock lock(mutex_);
    counters_.used -= bytes;
    cleared.Update(Release(block));
    return cleared;
  }

  absl::Status FreeBlock(const Lease& lease, Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    if (spare_events_.empty()) {
      FERRY_ASSIGN_OR_RETURN(auto event, device().CreateEvent(/*for_timing=*/false));
      spare_events_.push_back(std::move(event));
    }
    FERRY_RETURN_IF_ERROR(stream.Record(*spare_events_.back()));
    pending_[&stream].push_back({lease, std::move(spare_events_.back())});
    spare_events_.pop_back();
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<DeviceMemory>> Reuse(int64_t bytes, const Stream& stream) {
    const std::scoped_lock lock(mutex_);
    FERRY_RETURN_IF_ERROR(CollectCompletedFrees());
    std::optional<DeviceMemory> block = TakeIdle(bytes);
    if (!block) block = TakePending(bytes, stream);
    if (block) Count(/*used=*/bytes, /*reserved=*/0);
    return block;
  }

  absl::StatusOr<DeviceMemory> Grow(int64_t bytes) {
    FERRY_RETURN_IF_ERROR(StayWithinSoftMaximum(bytes));
    if (bytes <= maximum_) {
      FERRY_ASSIGN_OR_RETURN(std::optional<DeviceMemory> block, Reserve(bytes));
      if (block) return *block;
      FERRY_RETURN_IF_ERROR(ReleaseAll());
      FERRY_ASSIGN_OR_RETURN(block, Reserve(bytes));
      if (block) return *block;
    }
    FERRY_ASSIGN_OR_RETURN(const PoolCounters counters, Counters());
    return OutOfMemory(space(), bytes,
                       Cat("the pool has ", FormatByteSize(counters.used), " in use of at most ",
                           FormatByteSize(maximum_)));
  }

  absl::Status StayWithinSoftMaximum(int64_t new_bytes) {
    std::unique_lock lock(mutex_);
    const int64_t room = soft_maximum_ - new_bytes;
    if (counters_.reserved > room) FERRY_RETURN_IF_ERROR(ReleaseDownTo(room));
    if (counters_.reserved <= room) return absl::OkStatus();
    lock.unlock();
    AwaitFrees();
    return Trim(room);
  }

  void AwaitFrees() {
    // An error here is that of the stream's work, and the stream's to report.
    for (const auto& event : LatestFrees()) event->Synchronize().IgnoreError();
  }

  // Unset if the pool has no room for another block of this size.
  absl::StatusOr<std::optional<DeviceMemory>> Reserve(int64_t bytes) {
    std::unique_lock lock(mutex_);
    if (bytes > maximum_ - counters_.reserved - promised_) return std::nullopt;
    std::optional<DeviceMemory> block;
    if (arena_) {
      block = arena_->Take(bytes);
    } else {
      // Without the lock: pinning takes long, and a device that is short of memory trims its pools.
      const int64_t promise = maximum_ == kUncapped ? 0 : bytes;
      promised_ += promise;
      lock.unlock();
      absl::StatusOr<DeviceMemory> allocated = device().Allocate(bytes, space());
      lock.lock();
      promised_ -= promise;
      FERRY_ASSIGN_OR_RETURN(block, std::move(allocated));
    }
    if (block) Count(/*used=*/bytes, /*reserved=*/bytes);
    return block;
  }

  std::vector<std::shared_ptr<Event>> LatestFrees() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::shared_ptr<Event>> events;
    for (const auto& [stream, frees] : pending_) {
      if (!frees.empty()) events.push_back(frees.back().reached);
    }
    return events;
  }

  // The methods below need the lock held.

  // A much larger block is left for a request that needs it. Where the total is to stay within a
  // bound, there is no room for slack at all.
  bool Suits(int64_t block_size, int64_t bytes) const {
    const int64_t slack = soft_maximum_ == kUncapped ? bytes / 8 : 0;
    return block_size >= bytes && block_size - bytes <= slack;
  }

  std::optional<DeviceMemory> TakeIdle(int64_t bytes) {
    const auto found = idle_.lower_bound(bytes);
    if (found == idle_.end() || !Suits(found->first, bytes)) return std::nullopt;
    return idle_.extract(found).mapped();
  }

  std::optional<DeviceMemory> TakePending(int64_t bytes, const Stream& stream) {
    const auto own = pending_.find(&stream);
    if (own == pending_.end()) return std::nullopt;
    std::deque<PendingFree>& frees = own->second;
    const auto found = std::ranges::find_if(
        frees, [&](const PendingFree& free) { return Suits(free.lease.block.size, bytes); });
    if (found == frees.end()) return std::nullopt;
    const DeviceMemory block = Retire(*found);
    frees.erase(found);
    return block;
  }

  DeviceMemory Retire(PendingFree& free) {
    counters_.used -= free.lease.bytes;
    spare_events_.push_back(std::move(free.reached));
    return free.lease.block;
  }

  absl::Status CollectCompletedFrees() {
    for (auto& [stream, frees] : pending_) {
      for (; !frees.empty(); frees.pop_front()) {
        FERRY_ASSIGN_OR_RETURN(const bool reached, frees.front().reached->HasHappened());
        if (!reached) break;
        const DeviceMemory block = Retire(frees.front());
        idle_.emplace(block.size, block);
      }
    }
    std::erase_if(pending_, [](const auto& entry) { return entry.second.empty(); });
    return absl::OkStatus();
  }

  absl::Status ReleaseDownTo(int64_t bytes) {
    FERRY_RETURN_IF_ERROR(CollectCompletedFrees());
    while (counters_.reserved > bytes && !idle_.empty()) {
      // The smallest block that is enough, or else the largest.
      auto chosen = idle_.lower_bound(counters_.reserved - std::max<int64_t>(bytes, 0));
      if (chosen == idle_.end()) --chosen;
      FERRY_RETURN_IF_ERROR(Release(idle_.extract(chosen).mapped()));
    }
    return absl::OkStatus();
  }

  absl::Status Release(DeviceMemory block) {
    counters_.reserved -= block.size;
    if (!arena_) return device().Deallocate(block);
    arena_->Return(block);
    return absl::OkStatus();
  }

  void Count(int64_t used, int64_t reserved) {
    counters_.used += used;
    counters_.reserved += reserved;
    counters_.used_high = std::max(counters_.used_high, counters_.used);
    counters_.reserved_high = std::max(counters_.reserved_high, counters_.reserved);
  }

  static constexpr int64_t kUncapped = std::numeric_limits<int64_t>::max();

  const bool zero_init_;
  int64_t maximum_ = kUncapped;

  std::mutex mutex_;
  int64_t threshold_;
  int64_t soft_maximum_ = kUncapped;
  std::optional<Arena> arena_;
  PoolCounters counters_;
  int64_t promised_ = 0;                       // To allocations that the device is busy with.
  std::multimap<int64_t, DeviceMemory> idle_;  // By size.
  // A stream's address is not used again before its frees are complete, as destruction waits.
  std::map<const Stream*, std::deque<PendingFree>> pending_;
  std::vector<std::shared_ptr<Event>> spare_events_;
};

}  // namespace

std::unique_ptr<TrackedPool> MakeEventPool(Device& device, MemorySpace space,
                                           const PoolOptions& options) {
  return std::make_unique<EventPool>(device, space, options);
}

}  // namespace ferry
