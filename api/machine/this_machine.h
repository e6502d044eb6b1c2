// What to plan with for the computer at hand.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ferry/passes/machine.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

std::string CpuName();

// Under $XDG_CONFIG_HOME or ~/.config, by the names of the device and the CPU, since one home may
// serve several computers. Empty if neither variable is set.
std::string CalibrationPath(const DeviceDescription& device);

// Unset if the device has not been calibrated.
absl::StatusOr<std::optional<MachineDescription>> ReadCalibration(const DeviceDescription& device);

// What Ferry assumes of a device that has not been calibrated.
absl::StatusOr<MachineDescription> AssumedMachine(const DeviceDescription& device);

// Its calibration, or else what is assumed. With the sizes of the memories as they are now, less
// headroom. $FERRY_MACHINE, a name or a file, is applied last.
absl::StatusOr<MachineDescription> MachineOf(Device& device);

// Takes the rates of `other`, and its sizes where those are smaller.
void PlanAsFor(const Hardware& other, Hardware& hardware);

// What arrays may take of `free_bytes`. Libraries' handles and work areas, and code, need the rest.
int64_t LessHeadroom(int64_t free_bytes);

}  // namespace ferry
