#include "ferry/passes/overlap/async_transfers.h"
#include "ferry/passes/overlap/forward_slices.h"
#include "ferry/passes/overlap/hide_latency.h"
#include "ferry/passes/overlap/keep_on_device.h"
#include "ferry/passes/overlap/pipeline_loops.h"
#include "ferry/passes/overlap/split_host_calls.h"
#include "ferry/passes/overlap/stream_updates.h"
#include "ferry/passes/overlap/unroll_loops.h"
#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> OverlapPasses() {
  return {
      {"unroll-loops", "Unroll counted loops that transfer data or fill stacks", UnrollLoops},
      {"split-host-calls", "Give each independent part of an elementwise host call its own call",
       SplitHostCalls},
      {"stream-updates", "Run elementwise updates of host data a piece at a time", StreamUpdates},
      {"forward-slices", "Read a slice from the update that wrote it", ForwardSlices},
      {"keep-on-device", "Undo the planned transfers that unrolling made needless", KeepOnDevice},
      {"pipeline-loops", "Give the transfers of the remaining loops rotating buffers",
       PipelineLoops},
      {"async-transfers", "Turn transfers and host calls into start and done pairs",
       AsyncTransfers},
      {"hide-latency", "Move starts earlier and dones later, within a memory budget", HideLatency},
  };
}

}  // namespace ferry
