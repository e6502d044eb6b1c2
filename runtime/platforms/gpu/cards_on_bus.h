// Tells a machine without a GPU from one whose driver does not work.
#pragma once

#include <string>

#include "ferry/runtime/device/device.h"

namespace ferry::gpu {

// The address of a card for that platform on the PCI bus, which shows it even where no driver does.
// Empty if there is none. AMD's count only if they have no display: the others may be part of a
// CPU.
std::string CardOnBus(Platform platform, const std::string& folder = "/sys/bus/pci/devices");

// Whether `failure` says that there is no card, although the user has hidden none.
bool IsUnexplainedAbsence(const absl::Status& failure);

// Turns a driver's "no card" into FailedPrecondition if the bus has one, so that it is not taken
// for a machine without a GPU. Any other failure stays as it is.
absl::Status ExplainAbsence(const absl::Status& failure, Platform platform);

}  // namespace ferry::gpu
