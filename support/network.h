// This host's network interfaces and identity, for processes that run a program together.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace ferry {

// The name of the network interface with that name or address, if this host has one. The error
// lists those that it has.
absl::StatusOr<std::string> InterfaceNamed(const std::string& name);
absl::StatusOr<std::string> InterfaceAt(const std::string& address);  // A numeric one.

// The kernel's boot id. It is the same for all processes of one machine, even across containers.
std::string HostIdentity();

}  // namespace ferry
