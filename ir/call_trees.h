// Calls that call in turn. Many paths may lead to few distinct calls, which are inlined only once.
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
