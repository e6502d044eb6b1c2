#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> OverlapPasses() { return {}; }

}  // namespace ferry
