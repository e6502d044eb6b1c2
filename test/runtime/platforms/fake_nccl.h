// A stand-in for NCCL, for the devices of fake_cuda.h. Like a communicator that does not block, it
// enqueues a call only after it has been polled, and refuses another until then. Its work waits for
// the peers for ever, unless it is aborted. It reduces only s32.
#pragma once

#include "ferry/runtime/platforms/gpu/nccl_communicator.h"

namespace ferry {

NcclApi FakeNccl();

// Every communicator that exists now reports a remote error from here on.
void BreakFakeNetwork();

}  // namespace ferry
