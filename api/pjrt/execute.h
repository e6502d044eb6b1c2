// Running a loaded executable.
#pragma once

#include <mutex>

#include "ferry/api/pjrt/objects.h"

namespace ferry::pjrt {

// Hold this while queuing work that waits for another device. If such work came between the parts
// of a joint run, the devices could wait for each other for ever.
std::unique_lock<std::mutex> TakeTurnToQueue(PJRT_Client& client);

// Queues a run on each of the executable's devices in this process, or else on none.
absl::Status Execute(PJRT_LoadedExecutable_Execute_Args& args);

}  // namespace ferry::pjrt
