#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> LibraryPasses() { return {}; }

}  // namespace ferry
