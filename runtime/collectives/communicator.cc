#include "ferry/runtime/collectives/communicator.h"

#include "ferry/runtime/device/platform_support.h"

namespace ferry {

absl::StatusOr<std::unique_ptr<Communicator>> ConnectWithLibrary(Device& device,
                                                                 const Meeting& meeting) {
  return SupportOf(device).connect(device, meeting);
}

}  // namespace ferry
