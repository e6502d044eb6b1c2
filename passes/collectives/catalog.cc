#include "ferry/passes/collectives/number_ranks.h"
#include "ferry/passes/pass.h"

namespace ferry {

// The others run among the expansions, whose catalog has them.
std::vector<Pass> CollectivePasses() {
  return {
      {"number-ranks", "Give the devices of a partitioned module one numbering", NumberRanks},
  };
}

}  // namespace ferry
