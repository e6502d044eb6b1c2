#include "ferry/runtime/platforms/rocm/hip_driver.h"

#include <algorithm>

#include "ferry/support/strings.h"

namespace ferry::gpu {
namespace {

// Before ROCm 6, HIP's pools are marked as beta.
constexpr int kFirstVersionWithPools = 60'000'000;

class HipDriver final : public Driver {
 public:
  explicit HipDriver(const HipApi& api) : Driver(api), hip_(api) {}

  absl::Status Open(int ordinal) {
    FERRY_RETURN_IF_ERROR(Attach(Platform::kRocm, ordinal));
    set_context(device());
    HipProperties properties = {};
    FERRY_RETURN_IF_ERROR(Call(hip_.properties, &properties, device()));
    max_pitch_ = static_cast<int64_t>(properties.max_pitch);

    const std::string_view architecture = properties.architecture.data();
    Capabilities& can = mutable_capabilities();
    can.description.target = architecture.substr(0, architecture.find(':'));
    can.description.core_count = properties.compute_units;
    can.code_format = KernelImage::Format::kAmdCodeObject;
    can.has_pools = can.description.driver_version >= kFirstVersionWithPools;
    return absl::OkStatus();
  }

  absl::StatusOr<bool> IsPinned(void* host_address) const override {
    void* mapped = nullptr;
    return Try(Result::kInvalidValue, hip_.mapped_address, &mapped, host_address, 0);
  }

  absl::StatusOr<bool> CopyBox(const BoxCopy& box, void* stream) const override {
    if (box.depth > 1 || std::max(box.from.pitch, box.to.pitch) > max_pitch_) return false;
    return Try(Result::kInvalidValue, hip_.copy_rows, box.to.memory.data, box.to.pitch,
               box.from.memory.data, box.from.pitch, box.width, box.height, kHipCopyByAddress,
               stream);
  }

 private:
  absl::StatusOr<Context> GetContext() const override {
    int current = 0;
    FERRY_RETURN_IF_ERROR(CallWithoutContext(hip_.get_device, &current));
    return current;
  }

  absl::Status SetContext(Context context) const override {
    return CallWithoutContext(hip_.set_device, static_cast<int>(context));
  }

  // From ROCm 7 an error outlasts later calls that succeed, and hipBLAS would take it for its own.
  void ForgetError() const override { hip_.take_error.function(); }

  std::string Explain(Result result) const override {
    const std::string_view name = hip_.error_name.function(result);
    const std::string_view text = hip_.error_text.function(result);
    return name == text ? Cat(name) : Cat(name, ": ", text);
  }

  const HipApi hip_;
  int64_t max_pitch_ = 0;
};

}  // namespace

absl::StatusOr<SharedLibrary> OpenHipLibrary() {
  return SharedLibrary::Open("AMD's HIP runtime",
                             {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"});
}

absl::StatusOr<HipApi> LoadHipApi() {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, OpenHipLibrary());
  HipApi api;
#define FERRY_DRIVER_FUNCTION(member, cuda, hip, ...) api.member.Bind(library, #hip);
#define FERRY_HIP_FUNCTION(member, symbol, ...) api.member.Bind(library, #symbol);
#include "ferry/runtime/platforms/gpu/driver_functions.def"
#include "ferry/runtime/platforms/rocm/hip_functions.def"
#undef FERRY_HIP_FUNCTION
#undef FERRY_DRIVER_FUNCTION
  if (!library.status().ok()) return absl::FailedPreconditionError(library.status().message());
  return api;
}

absl::StatusOr<std::unique_ptr<Driver>> OpenHipDriver(const HipApi& api, int ordinal) {
  auto driver = std::make_unique<HipDriver>(api);
  FERRY_RETURN_IF_ERROR(driver->Open(ordinal));
  return driver;
}

}  // namespace ferry::gpu
