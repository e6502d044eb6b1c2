// The checks of a module. Each returns the first fault that it finds, as a located error.
#pragma once

#include "absl/status/status.h"
#include "ferry/ir/module.h"

namespace ferry {

// Checks the graph's structure, and each instruction's shape against the one that its operands
// imply. Layouts and memory spaces are hints here, as they are in a front end's text.
absl::Status Verify(const Module& module);

// What holds from placement on: both ends of every tuple, loop, branch and call agree on each
// leaf's space, and only transfers and host compute touch host memory.
absl::Status VerifyMemorySpaces(const Module& module);

// What compiling needs: the module is one device's share, and its collectives' groups suit the
// devices that its header counts.
absl::Status VerifyDevices(const Module& module);

// What running on one device needs: no partitions, replicas, shardings or collectives that span
// several devices.
absl::Status VerifySingleDevice(const Module& module);

}  // namespace ferry
