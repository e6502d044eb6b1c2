// cuFFT and hipFFT, which differ only in their names and their type of handle.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/library/vendor_handle.h"
#include "ferry/support/shared_library.h"
#include "ferry/support/strings.h"

namespace ferry::vendor {

// `Names` has the type Plan and the constants kTitle, kPrefix and kFiles.
template <typename Names>
class VendorFft final : public FftLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<VendorFft>> Create(Device& device) {
    FERRY_ASSIGN_OR_RETURN(SharedLibrary library,
                           SharedLibrary::Open(Names::kTitle, Names::kFiles));
    auto fft = std::make_unique<VendorFft>(device);
    Api& api = fft->api_;
    const auto require = [&](const char* name, auto& function) {
      library.Require(Cat(Names::kPrefix, name).c_str(), function);
    };
    require("Create", api.create);
    require("Destroy", api.destroy);
    require("SetAutoAllocation", api.set_auto_allocation);
    require("MakePlanMany64", api.make_plan);
    require("SetStream", api.set_stream);
    require("SetWorkArea", api.set_work_area);
    require("ExecC2C", api.run_complex64);
    require("ExecZ2Z", api.run_complex128);
    FERRY_RETURN_IF_ERROR(library.status());
    return fft;
  }

  explicit VendorFft(Device& device) : device_(device) {}
  ~VendorFft() override {
    for (const auto handle : handles_)
      device_.WarnIfError(Checked(api_.destroy(handle), "Destroy"));
  }

  absl::Status Prepare(const FftDescriptor& fft) override {
    const std::scoped_lock lock(mutex_);
    return PlanFor(fft).status();
  }

  absl::Status Transform(Stream& stream, const FftDescriptor& fft, DeviceMemory input,
                         DeviceMemory output) override {
    const std::scoped_lock lock(mutex_);  // A plan holds its stream and work area.
    FERRY_ASSIGN_OR_RETURN(const Plan plan, PlanFor(fft));
    FERRY_RETURN_IF_ERROR(
        Checked(api_.set_stream(plan.handle, stream.native_handle()), "SetStream"));
    return WithWorkArea(stream, plan.work_bytes, [&](void* work) {
      if (work != nullptr) {
        FERRY_RETURN_IF_ERROR(Checked(api_.set_work_area(plan.handle, work), "SetWorkArea"));
      }
      auto* run = fft.type == ElementType::kC64 ? api_.run_complex64 : api_.run_complex128;
      return Checked(run(plan.handle, input.data, output.data, Api::kForward), "Exec");
    });
  }

 private:
  using Api = Fft<typename Names::Plan>;

  struct Plan {
    typename Names::Plan handle{};
    size_t work_bytes = 0;
  };

  static absl::Status Checked(Code code, std::string_view name) {
    return Check(code, Cat(Names::kPrefix, name));
  }

  absl::StatusOr<Plan> PlanFor(const FftDescriptor& fft) {
    FERRY_RETURN_IF_ERROR(device_.MakeCurrent());
    if (const auto found = plans_.find(fft); found != plans_.end()) return found->second;
    Plan plan;
    FERRY_RETURN_IF_ERROR(Checked(api_.create(&plan.handle), "Create"));
    handles_.push_back(plan.handle);
    FERRY_RETURN_IF_ERROR(Checked(api_.set_auto_allocation(plan.handle, 0), "SetAutoAllocation"));
    std::vector<int64_t> lengths = fft.lengths;
    const int64_t distance = Product(lengths);
    const int type = fft.type == ElementType::kC64 ? Api::kComplex64 : Api::kComplex128;
    FERRY_RETURN_IF_ERROR(Checked(
        api_.make_plan(plan.handle, static_cast<int>(lengths.size()), lengths.data(), nullptr, 1,
                       distance, nullptr, 1, distance, type, fft.batch, &plan.work_bytes),
        "MakePlanMany64"));
    return plans_[fft] = plan;
  }

  Device& device_;
  Api api_{};
  std::mutex mutex_;
  std::map<FftDescriptor, Plan> plans_;
  std::vector<typename Names::Plan> handles_;
};

}  // namespace ferry::vendor
