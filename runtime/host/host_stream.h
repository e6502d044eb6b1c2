#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/runtime/stream.h"

namespace ferry {

class HostDevice;

absl::StatusOr<std::unique_ptr<Stream>> MakeHostStream(HostDevice& device);
std::unique_ptr<Event> MakeHostEvent(bool for_timing);

}  // namespace ferry
