#pragma once

#include <utility>
#include <vector>

#include "ferry/passes/analysis/buffers/dataflow.h"

namespace ferry {

// Pairs (reader, writer) where the writer could work in place if the reader ran first. They are
// wishes: two of them may contradict each other or the data dependencies.
std::vector<std::pair<const FlowStep*, const FlowStep*>> ReadersBeforeWriters(const Dataflow& flow);

}  // namespace ferry
