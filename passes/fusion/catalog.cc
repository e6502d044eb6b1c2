#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> FusionPasses() { return {}; }

}  // namespace ferry
