#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/computation.h"
#include "ferry/ir/interpreter/arrays.h"

namespace ferry::interpreter {

// Runs instructions that are verified, and that Interpret has checked it can run, so nothing here
// can fail. Values are lists of leaves.
class Evaluator {
 public:
  Literals Run(const Computation& computation, LiteralSpan arguments);
  Literals Evaluate(const Instruction& op, LiteralSpan operands);

 private:
  struct Step {
    const Instruction* op;
    std::vector<size_t> inputs;  // Numbers of steps.
    size_t last_reader = 0;
    // The leaves that a parameter takes from the arguments, or a get-tuple-element from its tuple.
    size_t first_leaf = 0;
    size_t leaf_count = 0;
  };
  struct Plan {
    std::vector<Step> steps;
    size_t root = 0;
    bool elementwise = true;  // Whether it means the same on vectors as on scalars.
  };

  const Plan& PlanOf(const Computation& computation);
  Literals Map(const Computation& computation, LiteralSpan vectors);
  Literals While(const Instruction& op, LiteralSpan operands);
  Literals Conditional(const Instruction& op, LiteralSpan operands);
  Literals CustomCall(const Instruction& op, LiteralSpan operands);

  absl::flat_hash_map<const Computation*, std::unique_ptr<Plan>> plans_;
  uint64_t random_counter_ = 0;
};

}  // namespace ferry::interpreter
