#include "ferry/runtime/platforms/cuda/cuda_driver.h"

#include <algorithm>
#include <array>

#include "ferry/support/strings.h"

namespace ferry::gpu {
namespace {

constexpr int kOldestVersion = 12000;  // For PTX 8.0.
constexpr int kFirstVersionWithCappedPools = 12020;

// PTX also runs on later GPUs, so one that is not listed takes the newest target before it.
absl::StatusOr<std::string> TargetFor(int major, int minor) {
  constexpr std::array kKnown = {120, 103, 100, 90, 89, 87, 86, 80, 75};
  const int capability = 10 * major + minor;
  if (capability == 90) return "sm_90a";
  const auto* found = std::ranges::find_if(kKnown, [&](int known) { return known <= capability; });
  if (found != kKnown.end()) return Cat("sm_", *found);
  return absl::FailedPreconditionError(
      Cat("the GPU has compute capability ", major, ".", minor, ", expected 7.5 or later"));
}

CudaBoxCopy::Side ToCuda(const BoxCopy::Side& side) {
  const bool on_host = side.memory.space == MemorySpace::kHost;
  return {.type = on_host ? CudaMemoryType::kHost : CudaMemoryType::kDevice,
          .host = on_host ? side.memory.data : nullptr,
          .device = on_host ? nullptr : side.memory.data,
          .pitch = static_cast<size_t>(side.pitch),
          .rows_per_plane = static_cast<size_t>(side.rows_per_plane)};
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(const CudaApi& api) : Driver(api), cuda_(api) {}

  // Nobody is left to hear of a failure, and nothing is left to do about one.
  ~CudaDriver() override {
    if (context() != 0) CallWithoutContext(cuda_.context_release, device()).IgnoreError();
  }

  absl::Status Open(int ordinal) {
    FERRY_RETURN_IF_ERROR(Attach(Platform::kCuda, ordinal));
    FERRY_RETURN_IF_ERROR(FindCapabilities(mutable_capabilities()));
    FERRY_ASSIGN_OR_RETURN(max_pitch_, Attribute(CudaAttribute::kMaxPitch));
    void* context = nullptr;
    FERRY_RETURN_IF_ERROR(CallWithoutContext(cuda_.context_retain, &context, device()));
    set_context(reinterpret_cast<Context>(context));
    // An embedder may go on to make streams of its own.
    FERRY_ASSIGN_OR_RETURN(const Context before, GetContext());
    return before == 0 ? MakeCurrent() : absl::OkStatus();
  }

  absl::StatusOr<bool> IsPinned(void* host_address) const override {
    int attribute = kCudaPointerMemoryType;
    CudaMemoryType type = CudaMemoryType::kUnknown;
    void* value = &type;
    FERRY_RETURN_IF_ERROR(Call(cuda_.pointer_attributes, 1, &attribute, &value, host_address));
    return type != CudaMemoryType::kUnknown;
  }

  absl::StatusOr<bool> CopyBox(const BoxCopy& box, void* stream) const override {
    if (std::max(box.from.pitch, box.to.pitch) > max_pitch_) return false;
    const CudaBoxCopy copy = {ToCuda(box.from), ToCuda(box.to), static_cast<size_t>(box.width),
                              static_cast<size_t>(box.height), static_cast<size_t>(box.depth)};
    // The driver promises to take only the pitches that it chose itself.
    return Try(Result::kInvalidValue, cuda_.copy_box, &copy, stream);
  }

 private:
  absl::StatusOr<Context> GetContext() const override {
    void* current = nullptr;
    FERRY_RETURN_IF_ERROR(CallWithoutContext(cuda_.context_get, &current));
    return reinterpret_cast<Context>(current);
  }

  absl::Status SetContext(Context context) const override {
    return CallWithoutContext(cuda_.context_set, reinterpret_cast<void*>(context));
  }

  std::string Explain(Result result) const override {
    const char* name = nullptr;
    const char* text = nullptr;
    if (cuda_.error_name.function(result, &name) != Result::kSuccess ||
        cuda_.error_text.function(result, &text) != Result::kSuccess) {
      return Cat("error ", static_cast<int>(result));
    }
    return Cat(name, ": ", text);
  }

  absl::StatusOr<int> Attribute(CudaAttribute attribute) const {
    int value = 0;
    FERRY_RETURN_IF_ERROR(CallWithoutContext(cuda_.device_attribute, &value, attribute, device()));
    return value;
  }

  absl::Status FindCapabilities(Capabilities& can) const {
    const int version = can.description.driver_version;
    if (version < kOldestVersion) {
      return absl::FailedPreconditionError(Cat("the NVIDIA driver is for CUDA ",
                                               CudaVersionText(version),
                                               ", expected 12.0 or later (driver 525)"));
    }
    FERRY_ASSIGN_OR_RETURN(const int major, Attribute(CudaAttribute::kCapabilityMajor));
    FERRY_ASSIGN_OR_RETURN(const int minor, Attribute(CudaAttribute::kCapabilityMinor));
    FERRY_ASSIGN_OR_RETURN(can.description.target, TargetFor(major, minor));
    FERRY_ASSIGN_OR_RETURN(can.description.core_count, Attribute(CudaAttribute::kMultiprocessors));
    FERRY_ASSIGN_OR_RETURN(can.has_pools, Attribute(CudaAttribute::kHasPools));
    FERRY_ASSIGN_OR_RETURN(can.registers_in_place, Attribute(CudaAttribute::kRegistersInPlace));
    // These fail where there is no such figure, which is then left unknown.
    const double kilohertz = Attribute(CudaAttribute::kMemoryClock).value_or(0);
    const double bus_bytes = Attribute(CudaAttribute::kMemoryBusWidth).value_or(0) / 8.0;
    can.description.memory_rate = 2 * 1e3 * kilohertz * bus_bytes;
    can.has_capped_pools = can.has_pools && version >= kFirstVersionWithCappedPools;
    can.code_format = KernelImage::Format::kPtx;
    return absl::OkStatus();
  }

  const CudaApi cuda_;
  int max_pitch_ = 0;
};

}  // namespace

std::string CudaVersionText(int version) { return Cat(version / 1000, ".", version % 1000 / 10); }

absl::StatusOr<SharedLibrary> OpenCudaDriverLibrary() {
  return SharedLibrary::Open("the NVIDIA driver", {"libcuda.so.1"});
}

absl::StatusOr<CudaApi> LoadCudaApi() {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, OpenCudaDriverLibrary());
  CudaApi api;
#define FERRY_DRIVER_FUNCTION(member, cuda, hip, ...) api.member.Bind(library, #cuda);
#define FERRY_CUDA_FUNCTION(member, symbol, ...) api.member.Bind(library, #symbol);
#include "ferry/runtime/platforms/cuda/cuda_functions.def"
#include "ferry/runtime/platforms/gpu/driver_functions.def"
#undef FERRY_CUDA_FUNCTION
#undef FERRY_DRIVER_FUNCTION
  // Not NotFound, which would mean that there is no GPU.
  if (!library.status().ok()) return absl::FailedPreconditionError(library.status().message());
  return api;
}

absl::StatusOr<std::unique_ptr<Driver>> OpenCudaDriver(const CudaApi& api, int ordinal) {
  auto driver = std::make_unique<CudaDriver>(api);
  FERRY_RETURN_IF_ERROR(driver->Open(ordinal));
  return driver;
}

}  // namespace ferry::gpu
