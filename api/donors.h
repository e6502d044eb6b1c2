// Donated parameters, as JAX writes them in a module's header.
#pragma once

#include <vector>

#include "ferry/ir/module.h"

namespace ferry {

// Gives each donor a result of its size and space where there is one, and drops the pairs that JAX
// has made across spaces. Returns which parameters are donated.
std::vector<bool> PairDonors(ModuleHeader& header);

}  // namespace ferry
