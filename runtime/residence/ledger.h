// Who holds how much of a device's spaces, and who can give some up.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/disk/disk_store.h"
#include "ferry/runtime/program/footprint.h"

namespace ferry {

class Ledger;

template <typename T>
struct PerSpace {
  T& operator[](MemorySpace space) { return values[static_cast<size_t>(space)]; }
  const T& operator[](MemorySpace space) const { return values[static_cast<size_t>(space)]; }
  std::array<T, kSpaces.size()> values = {};
};

// Bytes that count towards a space's limit for as long as this lives. The ledger must outlive it.
class Claim {
 public:
  Claim() = default;
  Claim(Claim&& other) noexcept;
  Claim& operator=(Claim&& other) noexcept;
  ~Claim();

  Claim Split(int64_t bytes);
  void Merge(Claim other);

 private:
  friend class Ledger;
  Claim(Ledger* ledger, MemorySpace space, int64_t bytes)
      : ledger_(ledger), space_(space), bytes_(bytes) {}

  Ledger* ledger_ = nullptr;
  MemorySpace space_ = MemorySpace::kDevice;
  int64_t bytes_ = 0;
};

// Holds memory that it may be able to do without: an array, or a program's constants.
class Tenant : public std::enable_shared_from_this<Tenant> {
 public:
  Tenant(const Tenant&) = delete;
  Tenant& operator=(const Tenant&) = delete;
  virtual ~Tenant();

  // Gives up what it has in `space`, and loses nothing. Only a job of the run queue calls it.
  virtual absl::Status Vacate(MemorySpace space) = 0;

 protected:
  explicit Tenant(std::shared_ptr<Ledger> ledger) : ledger_(std::move(ledger)) {}
  Ledger& ledger() const { return *ledger_; }

 private:
  friend class Ledger;
  struct Standing {
    std::optional<std::list<Tenant*>::iterator> place;  // Set while it can vacate.
    int holds = 0;
  };

  const std::shared_ptr<Ledger> ledger_;
  PerSpace<Standing> standings_;  // Under the ledger's lock.
};

struct SpaceUsage {
  int64_t bytes = 0;
  int64_t peak_bytes = 0;
  std::optional<int64_t> limit;
};

// Thread-safe.
class Ledger {
 public:
  // To be held by any thread but a job's, from before it claims memory until that is a tenant's. In
  // between nobody could free it, so MakeRoom waits. Its holder must not wait for a job.
  class Arrival {
   public:
    explicit Arrival(Ledger& ledger);
    Arrival(const Arrival&) = delete;
    Arrival& operator=(const Arrival&) = delete;
    ~Arrival();

   private:
    Ledger& ledger_;
  };

  // With a store, what has to leave the host goes there.
  Ledger(std::shared_ptr<Device> device, const MemoryLimits& limits,
         std::shared_ptr<DiskStore> disk_store = nullptr);

  DiskStore* disk_store() const { return disk_store_.get(); }
  SpaceUsage usage(MemorySpace space) const;
  bool has_limits() const { return has_limits_; }

  // Unset unless the space would then hold at most `1 / share` of its limit.
  std::optional<Claim> TryClaim(MemorySpace space, int64_t bytes, int64_t share = 1);
  // Has tenants vacate, least recently used first, until there is room. Only for a job of the run
  // queue.
  absl::StatusOr<Claim> MakeRoom(MemorySpace space, int64_t bytes);
  absl::Status ShrinkTo(MemorySpace space, int64_t bytes);

  // For claimed memory that does not come from the pool, which then has to keep that much less.
  // Negative to take it back.
  absl::Status CountUnpooled(MemorySpace space, int64_t bytes);

  // Says whether `tenant` can vacate `space`. If so, it is now the most recently used.
  void SetCanVacate(Tenant& tenant, MemorySpace space, bool can);
  // While it has a hold, a tenant is not asked to vacate. Letting go counts as a use.
  void Hold(Tenant& tenant, MemorySpace space);
  void LetGo(Tenant& tenant, MemorySpace space);
  bool IsHeld(const Tenant& tenant, MemorySpace space) const;

  void CountMove(int64_t bytes) { moved_bytes_ += bytes; }
  int64_t moved_bytes() const { return moved_bytes_; }

 private:
  friend class Claim;
  struct Space {
    SpaceUsage usage;
    int64_t unpooled_bytes = 0;
    int64_t pool_cap = 0;
    std::list<Tenant*> tenants;  // Least recently used first.
  };

  absl::StatusOr<Claim> Evict(MemorySpace space, int64_t bytes);
  std::shared_ptr<Tenant> NextToVacate(MemorySpace space);
  void CapPool(MemorySpace space);

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<DiskStore> disk_store_;
  const bool has_limits_;
  mutable std::mutex mutex_;
  PerSpace<Space> spaces_;
  std::condition_variable turn_changed_;
  int arrivals_ = 0;
  int making_room_ = 0;
  std::atomic<int64_t> moved_bytes_ = 0;
};

}  // namespace ferry
