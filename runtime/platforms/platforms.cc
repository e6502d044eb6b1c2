// Finds each platform's PlatformSupport, and opens a device through it.
#include <array>

#include "ferry/runtime/device/platform_support.h"
#include "ferry/support/strings.h"

namespace ferry {

const PlatformSupport& SupportOf(Platform platform) {
  // Plain calls, since a linker drops unreferenced static registrars from an archive.
  static constexpr std::array kSupport = {
#define FERRY_PLATFORM(name, spelling, support) support,
#include "ferry/runtime/device/platforms.def"
  };
  return kSupport[static_cast<size_t>(platform)]();
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(Platform platform,
                                                   const DeviceOptions& options) {
  if (options.simulated_link_rate && !IsCpu(platform)) {
    return absl::InvalidArgumentError(
        Cat("the ", Spelling(platform), " platform has a real link, and cannot simulate one"));
  }
  return SupportOf(platform).open(options);
}

}  // namespace ferry
