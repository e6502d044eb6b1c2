// Helpers that say where in a program an error arose.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "ferry/runtime/device/current_step.h"
#include "ferry/runtime/program/thunk.h"
#include "ferry/support/strings.h"

namespace ferry {

// The same error as "context: message".
inline absl::Status WithContext(std::string_view context, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), Cat(context, ": ", status.message()));
}

inline absl::Status CancelledRun() { return absl::CancelledError("the run was cancelled"); }

// Names the step in the message, unless the failure is already blamed on one.
inline absl::Status InStep(const Thunk& thunk, const absl::Status& status) {
  return OpenToBlame(Blame(thunk.name(), status));
}

}  // namespace ferry
