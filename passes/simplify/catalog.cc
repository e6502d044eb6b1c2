#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> SimplifyPasses() { return {}; }

}  // namespace ferry
