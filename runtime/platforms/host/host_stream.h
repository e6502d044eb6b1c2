// Streams and events for the CPU. Every stream but the immediate one has a WorkQueue.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/stream.h"

namespace ferry {

class HostDevice;

absl::StatusOr<std::unique_ptr<Stream>> MakeHostStream(HostDevice& device);
// For a task of a host stream: does its work at once, on the caller's thread, and returns its
// error.
std::unique_ptr<Stream> MakeImmediateStream(Device& device);
std::unique_ptr<Event> MakeHostEvent(bool for_timing);

}  // namespace ferry
