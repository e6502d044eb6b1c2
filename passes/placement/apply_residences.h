// The step of host-offloader that rewrites the module, once residence.h has placed each leaf.
#pragma once

#include "ferry/passes/placement/flow_graph.h"
#include "ferry/passes/placement/residence.h"

namespace ferry {

struct HostWork {
  Instructions marked;  // Became host compute by meeting a host value. Operands before users.
  Instructions fills;   // Host broadcasts that give a moved target its first contents.
};

// Gives every shape its memory space, marks host compute and removes the annotations. Each use
// says where it needs its operand, and gets a copy if that is elsewhere, so the result is
// consistent whatever the residences are. The entry's result ends where the header says.
// `graph` is stale afterwards.
HostWork ApplyResidences(Module& module, const FlowGraph& graph, const Residences& residences);

}  // namespace ferry
