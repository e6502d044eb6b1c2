#include "ferry/passes/pass.h"
#include "ferry/passes/schedule/async_transfers.h"
#include "ferry/passes/schedule/evict_values.h"
#include "ferry/passes/schedule/forward_slices.h"
#include "ferry/passes/schedule/hide_latency.h"
#include "ferry/passes/schedule/insert_copies.h"
#include "ferry/passes/schedule/keep_on_device.h"
#include "ferry/passes/schedule/offload_stacks.h"
#include "ferry/passes/schedule/pipeline_loops.h"
#include "ferry/passes/schedule/schedule.h"
#include "ferry/passes/schedule/split_host_calls.h"
#include "ferry/passes/schedule/stream_updates.h"
#include "ferry/passes/schedule/unroll_loops.h"

namespace ferry {

std::vector<Pass> SchedulePasses() {
  return {
      {"unroll-loops", "Unroll counted loops that transfer data or fill stacks", UnrollLoops},
      {"split-host-calls", "Give each independent part of an elementwise host call its own call",
       SplitHostCalls},
      {"stream-updates", "Run elementwise updates of host data a piece at a time", StreamUpdates},
      {"forward-slices", "Read a slice from the update that wrote it", ForwardSlices},
      {"keep-on-device", "Undo the planned transfers that unrolling made needless", KeepOnDevice},
      {"schedule", "Order each computation for little device memory", ScheduleForPlan},
      {"insert-copies", "Add the copies that updates in place and results need", InsertCopies},
      {"offload-stacks", "Keep the stacks between two loops on the host, to fit the limit",
       OffloadStacks},
      {"evict-values", "Recompute or offload long-lived values, to fit the limit", EvictValues},
      {"pipeline-loops", "Give the transfers of the remaining loops rotating buffers",
       PipelineLoops},
      {"async-transfers", "Turn transfers and host calls into start and done pairs",
       AsyncTransfers},
      {"hide-latency", "Move starts earlier and dones later, within a memory budget", HideLatency},
  };
}

}  // namespace ferry
