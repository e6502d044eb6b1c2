// Finds out whose fault a failure is. The device that notices is seldom the one: a ring stands
// still as a whole, and a connection that closes may belong to another victim. So every process
// says what it has seen, and each comes to a verdict from what all have said.
#pragma once

#include <set>
#include <string>

#include "ferry/runtime/collectives/job.h"

namespace ferry {

struct Testimony {
  absl::Status fault;   // The process's own, which names its device.
  std::string symptom;  // What else it has seen go wrong.
  bool has_timed_out = false;
  std::set<int64_t> waiting;   // Its devices that were waiting for others,
  std::set<int64_t> expected;  // and all that those run with.
};

// "device 3", or with several processes "device 3 of process 1".
std::string NameOfDevice(const JobSettings& settings, int64_t device);

// Whether any process has testified. False if the store cannot be reached.
bool IsRollBeingCalled(KeyValueStore& store);

// Puts this process's testimony in the store, and asks all other processes for theirs.
absl::Status Testify(KeyValueStore& store, const JobSettings& settings, const Testimony& testimony);

// Takes a few seconds if a process does not answer. `testified` is what Testify gave.
absl::Status CallTheRoll(KeyValueStore& store, const JobSettings& settings, const Testimony& own,
                         const absl::Status& testified);

}  // namespace ferry
