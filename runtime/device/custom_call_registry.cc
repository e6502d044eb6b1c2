#include "ferry/runtime/device/custom_call_registry.h"

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "ferry/ir/custom_calls.h"
#include "ferry/runtime/device/random_counter.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string, Platform>, CustomCallHandler> handlers;
};

Registry& GlobalRegistry() {
  static Registry& registry = *[] {
    auto* made = new Registry;
    for (const Platform platform : kPlatforms) {
      made->handlers[{std::string(kAdvanceRandomCounter), platform}] = AdvanceRandomCounter;
    }
    return made;
  }();
  return registry;
}

// The registered kernels that one device has loaded.
class LoadedKernels {
 public:
  static absl::StatusOr<std::unique_ptr<LoadedKernels>> Create(Device& /*device*/) {
    return std::make_unique<LoadedKernels>();
  }

  absl::StatusOr<const Kernel*> Load(Device& device, const KernelImage& image) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Kernel>& kernel = kernels_[&image];
    if (kernel == nullptr) {
      FERRY_ASSIGN_OR_RETURN(auto loaded, device.Load(image));
      kernel = std::move(loaded.front());
    }
    return kernel.get();
  }

 private:
  std::mutex mutex_;
  std::map<const KernelImage*, std::shared_ptr<Kernel>> kernels_;
};

absl::Status LaunchKernel(const KernelSpec& spec, const CustomCall& call) {
  int64_t count = call.results.empty() ? 0 : call.results[0].shape.element_count();
  if (count == 0) return absl::OkStatus();
  std::vector<void*> arguments;
  for (const auto* arrays : {&call.operands, &call.results}) {
    for (const CustomCall::Array& array : *arrays) {
      arguments.push_back(static_cast<void*>(const_cast<void**>(&array.memory.data)));
    }
  }
  arguments.push_back(&count);
  if (std::ssize(arguments) != spec.argument_count) {
    return absl::InvalidArgumentError(Cat("the call has ", arguments.size(), " arguments for '",
                                          spec.image.names[0], "', which takes ",
                                          spec.argument_count));
  }
  Device& device = call.stream.device();
  FERRY_ASSIGN_OR_RETURN(LoadedKernels * loaded, device.State<LoadedKernels>());
  FERRY_ASSIGN_OR_RETURN(const Kernel* kernel, loaded->Load(device, spec.image));
  return call.stream.Launch(*kernel, {CeilDiv(count, spec.block_size), spec.block_size}, arguments);
}

}  // namespace

absl::Status RegisterCustomCall(const std::string& target, Platform platform,
                                CustomCallHandler handler) {
  if (handler == nullptr) return absl::InvalidArgumentError("the handler is empty");
  FERRY_RETURN_IF_ERROR(DeclareExternalCustomCall(target));
  Registry& registry = GlobalRegistry();
  const std::scoped_lock lock(registry.mutex);
  if (registry.handlers.emplace(std::pair(target, platform), std::move(handler)).second) {
    return absl::OkStatus();
  }
  return absl::AlreadyExistsError(
      Cat("custom call \"", target, "\" is already registered for ", Spelling(platform)));
}

absl::Status RegisterCustomKernel(const std::string& target, Platform platform, KernelSpec kernel) {
  if (kernel.image.names.size() != 1 || kernel.block_size < 1) {
    return absl::InvalidArgumentError("expected an image of one kernel, and a positive block size");
  }
  return RegisterCustomCall(target, platform, [kernel = std::move(kernel)](const CustomCall& call) {
    return LaunchKernel(kernel, call);
  });
}

absl::StatusOr<const CustomCallHandler*> FindCustomCall(const std::string& target,
                                                        Platform platform) {
  Registry& registry = GlobalRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.handlers.find({target, platform});
  if (found != registry.handlers.end()) return &found->second;
  return absl::UnimplementedError(
      Cat("custom call \"", target, "\" is not registered for ", Spelling(platform)));
}

}  // namespace ferry
