#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/platforms/gpu/driver_api.h"

namespace ferry::gpu {

// What a vendor's driver and one of its GPUs can do.
struct Capabilities {
  DeviceDescription description;
  KernelImage::Format code_format = KernelImage::Format::kPtx;
  bool has_pools = false;
  bool has_capped_pools = false;
  bool registers_in_place = false;  // Registered host memory has the same address on the GPU.
};

// A copy of `depth` planes of `height` rows of `width` bytes, not between two host memories.
struct BoxCopy {
  struct Side {
    DeviceMemory memory;
    int64_t pitch;           // Bytes from a row to the next; at least the width.
    int64_t rows_per_plane;  // At least the height.
  };

  Side from;
  Side to;
  int64_t width;
  int64_t height;
  int64_t depth;
};

// A vendor's driver, attached to one GPU. Subclasses hold all that differs between vendors.
class Driver {
 public:
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  const DriverApi& api() const { return api_; }
  int device() const { return device_; }
  const Capabilities& capabilities() const { return capabilities_; }

  absl::Status MakeCurrent() const { return SetContext(context_); }
  // Other code in the process may have its own context on this thread, and gets it back.
  absl::Status WhileCurrent(absl::FunctionRef<absl::Status()> work) const;

  virtual absl::StatusOr<bool> IsPinned(void* host_address) const = 0;
  // False, with nothing enqueued, if the driver cannot make this copy in one call.
  virtual absl::StatusOr<bool> CopyBox(const BoxCopy& box, void* stream) const = 0;

  // Calls an entry point with the context current.
  template <typename... Parameters>
  absl::Status Call(const EntryPoint<Result(Parameters...)>& entry,
                    std::type_identity_t<Parameters>... arguments) const {
    return WhileCurrent([&] { return CallWithoutContext(entry, arguments...); });
  }

  // The same, but gives false in place of the error `expected`.
  template <typename... Parameters>
  absl::StatusOr<bool> Try(Result expected, const EntryPoint<Result(Parameters...)>& entry,
                           std::type_identity_t<Parameters>... arguments) const {
    Result result = Result::kSuccess;
    FERRY_RETURN_IF_ERROR(WhileCurrent([&] {
      result = entry.function(arguments...);
      if (result == expected) ForgetError();
      const bool failed = result != Result::kSuccess && result != expected;
      return failed ? Error(entry.symbol, result) : absl::OkStatus();
    }));
    return result == Result::kSuccess;
  }

 protected:
  explicit Driver(const DriverApi& api) : api_(api) {}

  // A CUcontext, or the number of a HIP device.
  using Context = intptr_t;

  virtual absl::StatusOr<Context> GetContext() const = 0;
  virtual absl::Status SetContext(Context context) const = 0;
  Context context() const { return context_; }
  void set_context(Context context) { context_ = context; }
  // For a driver that would report a failure again, to whoever asks next on this thread.
  virtual void ForgetError() const {}

  // Starts the driver and finds the GPU, its name and the driver's version. The error is NotFound
  // only if there is no such GPU.
  absl::Status Attach(Platform platform, int ordinal);
  Capabilities& mutable_capabilities() { return capabilities_; }

  // "CUDA_ERROR_INVALID_VALUE: invalid argument"
  virtual std::string Explain(Result result) const = 0;

  template <typename... Parameters>
  absl::Status CallWithoutContext(const EntryPoint<Result(Parameters...)>& entry,
                                  std::type_identity_t<Parameters>... arguments) const {
    const Result result = entry.function(arguments...);
    return result == Result::kSuccess ? absl::OkStatus() : Error(entry.symbol, result);
  }

 private:
  absl::Status Error(const char* symbol, Result result) const;

  const DriverApi api_;
  int device_ = 0;
  Context context_ = 0;
  Capabilities capabilities_;
};

}  // namespace ferry::gpu
