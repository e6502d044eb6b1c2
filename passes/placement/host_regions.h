// Groups host compute into regions, each of which can run as one call.
#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/module.h"

namespace ferry {

struct HostRegions {
  // Each after the regions that it depends on, and in itself with operands before users. No path
  // leaves a region and comes back to it. Besides host calls, a region holds the elements taken
  // from its tuples and the copies that would bring its results back to the host.
  std::vector<Instructions> regions;

  absl::flat_hash_set<const Instruction*> members;  // Of any region.

  // Cheaper to repeat inside each region that reads them than to hand over: constants and what
  // follows from them, tuples, reshapes, broadcasts, and copies of what is on the host already.
  absl::flat_hash_set<const Instruction*> repeated;
};

HostRegions FindHostRegions(const Computation& computation);

}  // namespace ferry
