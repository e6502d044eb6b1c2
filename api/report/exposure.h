// The reasons that a report gives for transfers that are not hidden.
#pragma once

#include <string_view>
#include <vector>

#include "ferry/passes/cost/prediction.h"

namespace ferry {

// For each of the prediction's steps, why compute waits for it. Empty for all but such transfers.
std::vector<std::string_view> ExplainExposure(const Prediction& prediction, const Dataflow& flow,
                                              const CompileOptions& options);

}  // namespace ferry
