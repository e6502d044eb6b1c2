// Finds nested calls that are safe to share. Inlining every path through them can be exponential,
// so the inliner opens equal calls only once, and the verifier counts them once.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/module.h"

namespace ferry {

class CallTrees {
 public:
  explicit CallTrees(const Module& module);

  bool empty() const { return trees_.empty(); }
  // Whether it calls a computation that makes calls, and whose result depends on its operands
  // alone. Two such calls with one callee and the same operands are one value.
  bool IsTreeCall(const Instruction& instruction) const;

 private:
  absl::flat_hash_set<const Computation*> trees_;
};

}  // namespace ferry
