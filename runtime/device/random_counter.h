#pragma once

#include "ferry/runtime/device/custom_call_registry.h"

namespace ferry {

// The custom call kAdvanceRandomCounter, on every platform. The counter starts at zero.
absl::Status AdvanceRandomCounter(const CustomCall& call);

}  // namespace ferry
