// From the settings to a client with its devices.
#pragma once

#include <memory>

#include "ferry/api/pjrt/options.h"

namespace ferry::pjrt {

// Opens this process's devices, and agrees with the other processes, if any, on the limits and the
// machine that all plan for. Returns once all have called it.
absl::StatusOr<std::unique_ptr<PJRT_Client>> OpenClient(const Settings& settings,
                                                        std::shared_ptr<KeyValueStore> store);

}  // namespace ferry::pjrt
