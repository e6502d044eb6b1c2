// Measures the rates of the computer at hand.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/passes/machine.h"
#include "ferry/runtime/execution/executor.h"
#include "ferry/support/progress.h"

namespace ferry {

// Times small programs on the device, for a few seconds in all, and gives the figures with which
// the cost model predicts those times.
absl::StatusOr<MachineDescription> Calibrate(const std::shared_ptr<Executor>& executor,
                                             Progress& progress);

}  // namespace ferry
