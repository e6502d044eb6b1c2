#pragma once

#include "absl/status/status.h"
#include "ferry/passes/placement/host_regions.h"

namespace ferry {

// Replaces `region`, one of `all`, with a HostExecute call. The regions before it must have been
// replaced already.
absl::Status OutlineRegion(const Instructions& region, const HostRegions& all);

}  // namespace ferry
