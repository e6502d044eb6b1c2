#include "ferry/api/machine/dnn_probe.h"

#include <map>
#include <mutex>

#include "ferry/api/machine/dnn_checks.h"
#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

class DnnProbe final : public LibraryProbe {
 public:
  DnnProbe(Device& device, DnnLibraries libraries) : device_(&device), libraries_(libraries) {}

  absl::Status Accepts(const AttentionDescriptor& attention) override {
    return Decide(attention, libraries_.attention, attentions_, "attention");
  }

  absl::Status Accepts(const ConvolutionDescriptor& convolution) override {
    return Decide(convolution, libraries_.convolution, convolutions_, "convolution");
  }

  void ForgetDevice() {
    const std::scoped_lock lock(mutex_);
    device_ = nullptr;
  }

 private:
  template <typename Descriptor>
  struct Verdicts {
    absl::Status loading;
    std::map<Descriptor, absl::Status> of_calls;
    std::map<Descriptor, absl::Status> of_kinds;  // By their small instance.
  };

  template <typename Descriptor, typename Library>
  absl::Status Decide(const Descriptor& call, absl::StatusOr<Library*> (*load)(Device&),
                      Verdicts<Descriptor>& verdicts, std::string_view title) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = verdicts.of_calls.find(call); known != verdicts.of_calls.end()) {
      return known->second;
    }
    if (device_ == nullptr) return absl::FailedPreconditionError("the device has been closed");
    return device_->WhileCurrent([&] { return AskLibrary(call, load, verdicts, title); });
  }

  template <typename Descriptor, typename Library>
  absl::Status AskLibrary(const Descriptor& call, absl::StatusOr<Library*> (*load)(Device&),
                          Verdicts<Descriptor>& verdicts, std::string_view title) {
    FERRY_RETURN_IF_ERROR(verdicts.loading);
    const absl::StatusOr<Library*> library = load(*device_);
    if (!library.ok()) {
      device_->Warn(
          Cat("every ", title, " takes its slower portable form: ", library.status().message()));
      return verdicts.loading = library.status();
    }
    absl::Status& verdict = verdicts.of_calls[call] = (*library)->Prepare(call);
    if (!verdict.ok()) return verdict;
    const auto [kind, is_new] = verdicts.of_kinds.try_emplace(SmallInstance(call));
    if (is_new) {
      kind->second = CompareWithCpu(*device_, **library, kind->first);
      if (!kind->second.ok()) {
        device_->Warn(Cat("one kind of ", title, " takes its slower portable form, since the ",
                          "library failed a small test: ", kind->second.message()));
      }
    }
    return verdict = kind->second;
  }

  std::mutex mutex_;
  Device* device_;
  DnnLibraries libraries_;
  Verdicts<AttentionDescriptor> attentions_;
  Verdicts<ConvolutionDescriptor> convolutions_;
};

// Options may outlive the device that they were made for.
struct ProbeOwner {
  static absl::StatusOr<std::unique_ptr<ProbeOwner>> Create(Device& device) {
    auto owner = std::make_unique<ProbeOwner>();
    if (const absl::Status loaded = LoadCudnn(); loaded.ok()) {
      owner->probe = std::make_shared<DnnProbe>(
          device, DnnLibraries{CudaAttentionLibrary, CudaConvolutionLibrary});
    } else {
      device.Warn(
          Cat("attention and convolutions will be slower without cuDNN: ", loaded.message()));
    }
    return owner;
  }
  ~ProbeOwner() {
    if (probe != nullptr) probe->ForgetDevice();
  }

  std::shared_ptr<DnnProbe> probe;
};

}  // namespace

std::unique_ptr<LibraryProbe> MakeDnnProbe(Device& device, DnnLibraries libraries) {
  return std::make_unique<DnnProbe>(device, libraries);
}

absl::StatusOr<std::shared_ptr<LibraryProbe>> CudnnProbeOf(Device& device) {
  FERRY_ASSIGN_OR_RETURN(const ProbeOwner* owner, device.State<ProbeOwner>());
  return owner->probe;
}

}  // namespace ferry
