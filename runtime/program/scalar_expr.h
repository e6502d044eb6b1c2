#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/ir/attributes.h"
#include "ferry/runtime/program/buffer_use.h"

namespace ferry {

// An integer that the launching thread works out: an offset, a trip count, a branch index. Only a
// kLoad makes that thread wait for the device.
struct ScalarExpr {
  enum class Kind : uint8_t {
    kConstant,   // `value`
    kIteration,  // Of the loop numbered `value`, from 0 each time that loop is entered.
    kLoad,       // The scalar in `slice`.
    kOperation,  // `opcode` on `operands`, as HLO defines it.
  };

  Kind kind = Kind::kConstant;
  ElementType type = ElementType::kS64;  // An integer type or pred; results wrap to it.
  int64_t value = 0;
  Slice slice;
  Opcode opcode = Opcode::kAdd;  // One that ir/integer_ops.h evaluates.
  Comparison comparison = Comparison::kEq;
  std::vector<std::shared_ptr<const ScalarExpr>> operands;
};

using ScalarExprPtr = std::shared_ptr<const ScalarExpr>;

ScalarExprPtr ConstantExpr(int64_t value, ElementType type = ElementType::kS64);
ScalarExprPtr IterationExpr(int32_t loop, ElementType type = ElementType::kS64);
ScalarExprPtr LoadExpr(Slice slice, ElementType type);
ScalarExprPtr OperationExpr(Opcode opcode, ElementType type, std::vector<ScalarExprPtr> operands);
ScalarExprPtr CompareExpr(Comparison comparison, ScalarExprPtr lhs, ScalarExprPtr rhs);

// Expressions in the order of evaluation. An operand that they share is worked out once.
class ScalarFormula {
 public:
  // Gives the value of a kIteration or a kLoad.
  using Environment = absl::FunctionRef<absl::StatusOr<int64_t>(const ScalarExpr&)>;

  explicit ScalarFormula(std::vector<ScalarExprPtr> roots);

  const std::vector<ScalarExprPtr>& roots() const { return roots_; }
  bool is_constant() const;
  std::vector<Slice> Loads() const;

  // A value for each root.
  absl::StatusOr<Dims> Evaluate(Environment environment) const;

  // Checks types, operand counts, the sizes of loads and the numbers of loops.
  absl::Status Validate(int32_t loop_count) const;

  // "add(iteration(loop0), 1), 0". An operation that is used twice is spelled once, as "$2=...".
  std::string ToString() const;

 private:
  struct Term {
    const ScalarExpr* expr;
    std::vector<int32_t> operands;
  };

  std::vector<ScalarExprPtr> roots_;
  std::vector<Term> terms_;
  std::vector<int32_t> root_terms_;
};

}  // namespace ferry
