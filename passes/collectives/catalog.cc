#include "ferry/passes/collectives/number_ranks.h"
#include "ferry/passes/pass.h"

namespace ferry {

// form-reduce-scatter and expand-collectives run among the expansions, so expand/catalog.cc has
// them.
std::vector<Pass> CollectivePasses() {
  return {
      {"number-ranks", "Give the devices of a partitioned module one numbering", NumberRanks},
  };
}

}  // namespace ferry
