// The process-wide pool of CPU threads, started on first use.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace ferry {

// The most threads that work on one loop, its caller included: $FERRY_CPU_THREADS if it is set, or
// else the cores that the affinity mask and the control group's quota leave this process.
int UsableCoreCount();

// Calls `body(begin, end)` on disjoint ranges that cover [0, count), and returns when all are done.
// Each range starts at a multiple of `grain`. The caller takes part and idle workers join in, so
// loops may nest and several threads may run loops at once; ranges must not wait for each other.
void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t begin, int64_t end)> body,
                 int64_t grain = 1);

}  // namespace ferry
