#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> PlacementPasses() { return {}; }

}  // namespace ferry
