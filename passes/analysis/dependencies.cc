#include "ferry/passes/analysis/dependencies.h"

#include <utility>

#include "absl/container/flat_hash_set.h"

namespace ferry {

bool ReachesBack(std::vector<const Instruction*> starts,
                 absl::FunctionRef<bool(const Instruction*)> matches) {
  absl::flat_hash_set<const Instruction*> seen(starts.begin(), starts.end());
  for (std::vector<const Instruction*> pending = std::move(starts); !pending.empty();) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (matches(next)) return true;
    for (const Instructions* inputs : {&next->operands(), &next->control_predecessors()}) {
      for (const Instruction* input : *inputs) {
        if (seen.insert(input).second) pending.push_back(input);
      }
    }
  }
  return false;
}

bool Precedes(const Instruction& earlier, const Instruction& later) {
  return &earlier != &later &&
         ReachesBack({&later}, [&](const Instruction* it) { return it == &earlier; });
}

}  // namespace ferry
