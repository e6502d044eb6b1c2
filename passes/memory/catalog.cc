#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> MemoryPasses() { return {}; }

}  // namespace ferry
