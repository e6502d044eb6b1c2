#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> ExpandPasses() { return {}; }

}  // namespace ferry
