// Where in the model a step is, over time.
#pragma once

#include <string>
#include <vector>

#include "ferry/api/report/numbering.h"
#include "ferry/api/report/report.h"

namespace ferry {

// Layers that run one after the other, or a loop.
struct Phase {
  std::string label;
  double begin = 0;  // In seconds.
  double end = 0;
  std::vector<double> marks;  // Where a layer or an iteration gives way to the next.
};

// Each gives only those that are long enough to see in a chart. A step's layer is that in its op
// name, or else that of the argument that it reads, or else the slice of a stack that it reads.
std::vector<Phase> LayerPhases(const Report& report, const Numbering& numbering);
std::vector<Phase> LoopPhases(const Report& report);

}  // namespace ferry
