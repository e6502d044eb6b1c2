// Decides which ranges of host memory go to the disk.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/codegen/spilling/host_ranges.h"
#include "ferry/passes/target.h"

namespace ferry {

// Ranges, or parts of them, of at least `bytes` in all, that cost the disk little time and wear.
// None has a `whole_bytes` above `most_whole_bytes`. Unset if there are not enough.
// Ranges that are only read are preferred; without `may_write`, whenever they are enough.
std::optional<std::vector<HostRange>> ChooseSpills(std::vector<HostRange> ranges, int64_t bytes,
                                                   int64_t most_whole_bytes, bool may_write,
                                                   const Hardware& hardware);

}  // namespace ferry
