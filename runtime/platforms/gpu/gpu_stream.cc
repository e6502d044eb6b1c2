#include "ferry/runtime/platforms/gpu/gpu_stream.h"

#include <limits>
#include <utility>

#include "ferry/runtime/device/downcast.h"
#include "ferry/runtime/platforms/gpu/gpu_copy.h"
#include "ferry/runtime/platforms/gpu/gpu_device.h"
#include "ferry/runtime/platforms/gpu/gpu_kernel.h"

namespace ferry::gpu {
namespace {

class GpuEvent final : public Event {
 public:
  GpuEvent(GpuDevice& device, void* handle)
      : device_(device), driver_(device.driver()), api_(device.api()), handle_(handle) {}
  ~GpuEvent() override { device_.WarnIfError(driver_.Call(api_.event_destroy, handle_)); }

  void* handle() const { return handle_; }

  absl::Status Synchronize() override { return driver_.Call(api_.event_synchronize, handle_); }

  absl::StatusOr<bool> HasHappened() const override {
    return driver_.Try(Result::kNotReady, api_.event_query, handle_);
  }

  absl::StatusOr<double> MillisecondsSince(const Event& start) const override {
    FERRY_ASSIGN_OR_RETURN(const GpuEvent* first, Downcast<const GpuEvent>(start, "event"));
    float milliseconds = 0;
    FERRY_RETURN_IF_ERROR(driver_.Call(api_.event_elapsed, &milliseconds, first->handle_, handle_));
    return milliseconds;
  }

 private:
  GpuDevice& device_;
  const Driver& driver_;
  const DriverApi& api_;
  void* const handle_;
};

// The driver calls this exactly once, even after a failure.
void RunCallback(void* /*stream*/, Result /*status*/, void* argument) {
  const std::unique_ptr<std::function<void()>> callback(
      static_cast<std::function<void()>*>(argument));
  (*callback)();
}

class GpuStream final : public Stream {
 public:
  GpuStream(GpuDevice& device, void* handle, bool owned)
      : device_(device),
        driver_(device.driver()),
        api_(device.api()),
        handle_(handle),
        owned_(owned) {}

  ~GpuStream() override {
    device_.WarnIfError(Drain());
    if (owned_) device_.WarnIfError(driver_.Call(api_.stream_destroy, handle_));
  }

  Device& device() const override { return device_; }
  void* native_handle() const override { return handle_; }

  absl::Status CopyRegion(RegionCopy copy) override {
    if (copy.bytes() == 0) return absl::OkStatus();
    if (copy.from.space == MemorySpace::kHost) {
      // The driver would make this copy on the calling thread, holding it up.
      if (copy.to.space == MemorySpace::kHost) {
        return Call([copy = std::move(copy)] { copy.RunOnThreadPool(); });
      }
      // The driver may read pageable memory at once, before the work that is to write it.
      FERRY_ASSIGN_OR_RETURN(const bool pinned, device_.IsPinned(copy.from.data));
      if (!pinned) FERRY_RETURN_IF_ERROR(Drain());
    }
    return EnqueueCopy(driver_, copy, handle_);
  }

  absl::Status Fill(DeviceMemory memory, uint8_t byte) override {
    if (memory.size == 0) return absl::OkStatus();
    if (memory.space == MemorySpace::kHost) {
      return Call([memory, byte] { FillOnThreadPool(memory, byte); });
    }
    return driver_.Call(api_.fill, memory.data, byte, memory.size, handle_);
  }

  absl::Status Launch(const Kernel& kernel, LaunchDimensions dimensions,
                      absl::Span<void* const> arguments) override {
    FERRY_ASSIGN_OR_RETURN(const GpuKernel* own, Downcast<const GpuKernel>(kernel, "kernel"));
    const auto [blocks, threads] = dimensions;
    if (blocks == 0) return absl::OkStatus();
    auto refusal = [&](absl::StatusCode code, absl::string_view reason) {
      return absl::Status(code, Cat("cannot launch '", own->name, "' with ", blocks, " blocks of ",
                                    threads, " threads: ", reason));
    };
    constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
    if (blocks < 0 || blocks > kLimit || threads < 1 || threads > kLimit ||
        (device_.description().platform == Platform::kRocm && blocks * threads > UINT32_MAX)) {
      return refusal(absl::StatusCode::kInvalidArgument, "out of range");
    }
    absl::Status status =
        driver_.Call(api_.launch, own->function, blocks, 1, 1, threads, 1, 1, /*shared_bytes=*/0,
                     handle_, const_cast<void**>(arguments.data()), /*extra=*/nullptr);
    return status.ok() ? status : refusal(status.code(), status.message());
  }

  absl::Status Call(std::function<void()> callback) override {
    auto* argument = new std::function<void()>(std::move(callback));
    absl::Status status = driver_.Call(api_.stream_call, handle_, RunCallback, argument, 0);
    if (!status.ok()) delete argument;
    return status;
  }

  absl::Status RunOnCpu(std::function<absl::Status()> /*task*/) override {
    return absl::UnimplementedError("a GPU's stream cannot run a CPU task on device memory");
  }

  absl::Status Record(Event& event) override {
    FERRY_ASSIGN_OR_RETURN(const GpuEvent* own, Downcast<GpuEvent>(event, "event"));
    return driver_.Call(api_.event_record, own->handle(), handle_);
  }

  absl::Status Wait(const Event& event) override {
    FERRY_ASSIGN_OR_RETURN(const GpuEvent* own, Downcast<const GpuEvent>(event, "event"));
    return driver_.Call(api_.stream_wait, handle_, own->handle(), 0);
  }

  absl::Status Synchronize() override {
    FERRY_RETURN_IF_ERROR(Drain());
    return device_.OnSynchronized();
  }

 private:
  absl::Status Drain() const { return driver_.Call(api_.stream_synchronize, handle_); }

  GpuDevice& device_;
  const Driver& driver_;
  const DriverApi& api_;
  void* const handle_;
  const bool owned_;
};

}  // namespace

std::unique_ptr<Stream> MakeGpuStream(GpuDevice& device, void* handle, bool owned) {
  return std::make_unique<GpuStream>(device, handle, owned);
}

absl::StatusOr<std::unique_ptr<Event>> MakeGpuEvent(GpuDevice& device, bool for_timing) {
  void* handle = nullptr;
  FERRY_RETURN_IF_ERROR(device.driver().Call(device.api().event_create, &handle,
                                             for_timing ? 0 : kEventWithoutTiming));
  return std::make_unique<GpuEvent>(device, handle);
}

}  // namespace ferry::gpu
