// The platforms, and Device: the interface through which the runtime uses any of them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/runtime/device/device_memory.h"
#include "ferry/runtime/device/kernel.h"
#include "ferry/runtime/device/memory_pool.h"
#include "ferry/runtime/device/stream.h"
#include "ferry/support/status.h"
#include "ferry/support/type_id.h"

namespace ferry {

enum class Platform : uint8_t {
#define FERRY_PLATFORM(name, ...) name,
#include "ferry/runtime/device/platforms.def"
};

inline constexpr std::array kPlatforms = {
#define FERRY_PLATFORM(name, ...) Platform::name,
#include "ferry/runtime/device/platforms.def"
};

std::string_view Spelling(Platform platform);

// Whether the CPU can touch the platform's device memory.
inline bool IsCpu(Platform platform) {
  return platform == Platform::kHost || platform == Platform::kSimt;
}

struct DeviceDescription {
  Platform platform = Platform::kHost;
  std::string name;    // "NVIDIA H100 80GB HBM3"
  std::string target;  // For Target::FromName: "host", "sm_90a", "gfx90a", "simt64".
  int core_count = 1;
  int driver_version = 0;  // As the driver gives it: 12080 for CUDA 12.8.
  double memory_rate = 0;  // The peak in bytes a second, if the driver tells.
};

// One GPU, or the CPU acting as one. Thread-safe, and must outlive all that it creates.
class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceDescription& description() const = 0;
  virtual absl::StatusOr<std::optional<int64_t>> FreeMemory() = 0;  // Unset if unbounded.

  // Not ordered on any stream. Host memory is pinned. See DeviceMemoryHandle for ownership.
  virtual absl::StatusOr<DeviceMemory> Allocate(int64_t bytes, MemorySpace space) = 0;
  virtual absl::Status Deallocate(DeviceMemory memory) = 0;

  // Keeps idle memory until trimmed, so a steady state allocates and pins nothing. The disk has no
  // pool: `space` must be the device or the host.
  virtual MemoryPool& default_pool(MemorySpace space) = 0;
  virtual absl::StatusOr<std::shared_ptr<MemoryPool>> CreatePool(const PoolOptions& options) = 0;

  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream() = 0;
  // GPUs only: a stream that enqueues on the caller's CUstream or hipStream_t, which must belong to
  // the device's primary context and outlive the result.
  virtual absl::StatusOr<std::unique_ptr<Stream>> WrapStream(void* native_handle);
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateEvent(bool for_timing) = 0;

  // A kernel for each of the image's names. May be called on many images at once.
  virtual absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> Load(const KernelImage& image) = 0;

  // Makes a GPU's primary context current on this thread, as vendors' libraries need it. The
  // methods of a device and of what it creates need no such call, and leave the thread as it was.
  virtual absl::Status MakeCurrent() { return absl::OkStatus(); }
  // Does `work` with that context current, and then restores the thread's own.
  virtual absl::Status WhileCurrent(absl::FunctionRef<absl::Status()> work) { return work(); }

  // Waits for all work on a GPU, that of other libraries too.
  virtual absl::Status AwaitAllWork() { return absl::OkStatus(); }

  // This device's one T, such as a library's handles. The first call to succeed makes it with
  //   static absl::StatusOr<std::unique_ptr<T>> T::Create(Device&);
  // It is destroyed with the context current, while the device still works, newest first.
  template <typename T>
  absl::StatusOr<T*> State() {
    FERRY_ASSIGN_OR_RETURN(void* state, FindState(TypeIdOf<T>(), [this]() -> NewState {
                             FERRY_ASSIGN_OR_RETURN(std::unique_ptr<T> made, T::Create(*this));
                             return std::shared_ptr<void>(std::move(made));
                           }));
    return static_cast<T*>(state);
  }

  // What went less well than it should since the last call, such as memory that was not pinned.
  virtual std::vector<std::string> TakeWarnings();
  void Warn(std::string warning);
  // For failures that have no caller to go to, as in a destructor.
  void WarnIfError(const absl::Status& status);

 protected:
  // A platform's destructor calls this first.
  void DestroyStates();

 private:
  using NewState = absl::StatusOr<std::shared_ptr<void>>;
  absl::StatusOr<void*> FindState(TypeId type, absl::FunctionRef<NewState()> create);

  std::recursive_mutex states_mutex_;  // One state's Create may ask for another.
  std::vector<std::pair<TypeId, std::shared_ptr<void>>> states_;
  std::mutex warnings_mutex_;
  std::vector<std::string> warnings_;
};

struct DeviceOptions {
  int ordinal = 0;
  int simt_lanes = 32;
  // Host and simt: each direction's copies take as long as on a link of this many bytes a second.
  std::optional<double> simulated_link_rate;
};

// The error says what is missing: the driver, a library or the card.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(Platform platform,
                                                   const DeviceOptions& options = {});

}  // namespace ferry
