#include "ferry/runtime/device/kernel_registry.h"

#include "ferry/runtime/device/platform_support.h"
#include "ferry/support/strings.h"

namespace ferry {

KernelRegistry& KernelRegistry::Global() {
  static KernelRegistry& global = *[] {
    auto* registry = new KernelRegistry;
    for (const Platform platform : kPlatforms) {
      const auto add = SupportOf(platform).register_kernels;
      FERRY_CHECK(add == nullptr || add(*registry).ok());
    }
    return registry;
  }();
  return global;
}

absl::Status KernelRegistry::Register(Key key, std::string_view name, KernelSpec spec) {
  if (spec.image.names.size() != 1 || spec.block_size < 1) {
    return absl::InvalidArgumentError(Cat("kernel '", name, "' has ", spec.image.names.size(),
                                          " names and a block size of ", spec.block_size,
                                          ", expected one name and a positive size"));
  }
  const std::scoped_lock lock(mutex_);
  if (specs_.emplace(key, std::move(spec)).second) return absl::OkStatus();
  return absl::AlreadyExistsError(
      Cat("kernel '", name, "' is already registered for platform ", Spelling(key.second)));
}

absl::StatusOr<KernelSpec> KernelRegistry::Find(Key key, std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = specs_.find(key); found != specs_.end()) return found->second;
  return absl::NotFoundError(
      Cat("kernel '", name, "' is not registered for platform ", Spelling(key.second)));
}

}  // namespace ferry
