#include "ferry/runtime/program/scalar_expr.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "ferry/ir/integer_ops.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Kind = ScalarExpr::Kind;

ScalarExprPtr Make(ScalarExpr expr) { return std::make_shared<const ScalarExpr>(std::move(expr)); }

bool IsWellFormed(const ScalarExpr& expr, int32_t loop_count) {
  if (!IsInteger(expr.type) && expr.type != ElementType::kPred) return false;
  switch (expr.kind) {
    case Kind::kConstant:
      return true;
    case Kind::kIteration:
      return expr.value >= 0 && expr.value < loop_count;
    case Kind::kLoad:
      return expr.slice.size == ByteWidth(expr.type);
    case Kind::kOperation:
      return IsIntegerOperation(expr.opcode) &&
             expr.operands.size() == InfoOf(expr.opcode).operand_count;
  }
  return false;
}

std::string Spell(const ScalarExpr& expr, const std::vector<std::string>& operands) {
  static constexpr std::array kComparisons = {"eq", "ne", "lt", "le", "gt", "ge"};
  switch (expr.kind) {
    case Kind::kConstant:
      return Cat(expr.value);
    case Kind::kIteration:
      return Cat("iteration(loop", expr.value, ")");
    case Kind::kLoad:
      return Cat("load(", Spelling(expr.type), " ", ToString(expr.slice), ")");
    case Kind::kOperation:
      break;
  }
  const std::string_view name = expr.opcode == Opcode::kCompare
                                    ? kComparisons[static_cast<int>(expr.comparison)]
                                    : Spelling(expr.opcode);
  return Cat(name, "(", absl::StrJoin(operands, ", "), ")");
}

}  // namespace

ScalarExprPtr ConstantExpr(int64_t value, ElementType type) {
  return Make({.kind = Kind::kConstant, .type = type, .value = value});
}

ScalarExprPtr IterationExpr(int32_t loop, ElementType type) {
  return Make({.kind = Kind::kIteration, .type = type, .value = loop});
}

ScalarExprPtr LoadExpr(Slice slice, ElementType type) {
  return Make({.kind = Kind::kLoad, .type = type, .slice = slice});
}

ScalarExprPtr OperationExpr(Opcode opcode, ElementType type, std::vector<ScalarExprPtr> operands) {
  return Make(
      {.kind = Kind::kOperation, .type = type, .opcode = opcode, .operands = std::move(operands)});
}

ScalarExprPtr CompareExpr(Comparison comparison, ScalarExprPtr lhs, ScalarExprPtr rhs) {
  return Make({.kind = Kind::kOperation,
               .type = ElementType::kPred,
               .opcode = Opcode::kCompare,
               .comparison = comparison,
               .operands = {std::move(lhs), std::move(rhs)}});
}

ScalarFormula::ScalarFormula(std::vector<ScalarExprPtr> roots) : roots_(std::move(roots)) {
  absl::flat_hash_map<const ScalarExpr*, int32_t> term_of;
  const auto is_pending = [&](const ScalarExprPtr& expr) { return !term_of.contains(expr.get()); };
  std::vector<const ScalarExpr*> path;
  for (const ScalarExprPtr& root : roots_) {
    if (is_pending(root)) path.push_back(root.get());
    while (!path.empty()) {
      const ScalarExpr* expr = path.back();
      if (auto next = std::ranges::find_if(expr->operands, is_pending);
          next != expr->operands.end()) {
        path.push_back(next->get());
        continue;
      }
      term_of[expr] = static_cast<int32_t>(terms_.size());
      Term& term = terms_.emplace_back(Term{.expr = expr});
      for (const ScalarExprPtr& operand : expr->operands) {
        term.operands.push_back(term_of[operand.get()]);
      }
      path.pop_back();
    }
    root_terms_.push_back(term_of[root.get()]);
  }
}

bool ScalarFormula::is_constant() const {
  return std::ranges::all_of(terms_, [](const Term& term) {
    return term.expr->kind == Kind::kConstant || term.expr->kind == Kind::kOperation;
  });
}

std::vector<Slice> ScalarFormula::Loads() const {
  std::vector<Slice> loads;
  for (const Term& term : terms_) {
    if (term.expr->kind == Kind::kLoad) loads.push_back(term.expr->slice);
  }
  return loads;
}

absl::StatusOr<Dims> ScalarFormula::Evaluate(Environment environment) const {
  absl::InlinedVector<int64_t, 64> values;
  for (const auto& [expr, operand_terms] : terms_) {
    int64_t value = expr->value;
    if (expr->kind == Kind::kOperation) {
      Dims operands;
      for (const int32_t term : operand_terms) operands.push_back(values[term]);
      value = EvaluateIntegerOperation(expr->opcode, expr->comparison, expr->operands.back()->type,
                                       expr->type, operands);
    } else if (expr->kind != Kind::kConstant) {
      FERRY_ASSIGN_OR_RETURN(value, environment(*expr));
    }
    values.push_back(WrapTo(expr->type, value));
  }
  Dims results;
  for (const int32_t term : root_terms_) results.push_back(values[term]);
  return results;
}

absl::Status ScalarFormula::Validate(int32_t loop_count) const {
  for (const Term& term : terms_) {
    if (!IsWellFormed(*term.expr, loop_count)) {
      return absl::InvalidArgumentError(Cat("malformed scalar expression ", ToString()));
    }
  }
  return absl::OkStatus();
}

std::string ScalarFormula::ToString() const {
  std::vector<int32_t> use_counts(terms_.size());
  for (const int32_t root : root_terms_) ++use_counts[root];
  for (const Term& term : terms_) {
    for (const int32_t operand : term.operands) ++use_counts[operand];
  }
  std::vector<std::string> texts;
  const auto take = [&](const std::vector<int32_t>& indices) {
    std::vector<std::string> taken;
    taken.reserve(indices.size());
    for (const int32_t i : indices) {
      taken.push_back(terms_[i].operands.empty() ? texts[i] : std::exchange(texts[i], Cat("$", i)));
    }
    return taken;
  };
  for (const Term& term : terms_) {
    const bool named = !term.operands.empty() && use_counts[texts.size()] > 1;
    texts.push_back(
        Cat(named ? Cat("$", texts.size(), "=") : "", Spell(*term.expr, take(term.operands))));
  }
  return absl::StrJoin(take(root_terms_), ", ");
}

}  // namespace ferry
