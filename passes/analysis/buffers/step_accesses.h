#pragma once

#include "ferry/passes/analysis/buffers/dataflow.h"

namespace ferry {

// Refines a step, other than a loop or a conditional, that so far reads all of its operands and
// writes all of new outputs: which bytes it touches, and whose buffers its outputs take over.
void DescribeAccesses(FlowStep& step);

}  // namespace ferry
