#include "ferry/passes/expand/flatten_scalar_computations.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/rewriting/formula.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using enum Opcode;

bool CallsOnScalars(const Instruction& op) {
  return op.Is(kReduce) || op.Is(kReduceWindow) || op.Is(kScatter) || op.Is(kSelectAndScatter) ||
         op.Is(kSort) || op.Is(kMap);
}

bool IsScalar(const Instruction* op) { return op->shape().is_array() && op->shape().rank() == 0; }

bool IsScalarArithmetic(const Instruction& op) {
  return (op.Has(kElementwise) || op.Is(kBitcastConvert) || op.Is(kConstant)) && IsScalar(&op) &&
         std::ranges::all_of(op.operands(), IsScalar);
}

bool IsFlat(const Computation& computation) {
  return std::ranges::all_of(computation.instructions(), [](const Instruction* op) {
    return IsScalarArithmetic(*op) || op->Is(kParameter) || (op->Is(kTuple) && op->is_root());
  });
}

// Rebuilds computations inside another, as operations on the scalar leaves of their values.
class Flattener {
 public:
  Flattener(Computation* into, const Instruction& caller) : into_(into), caller_(caller) {}

  absl::StatusOr<Instructions> Inline(const Computation& callee,
                                      absl::Span<const Instructions> arguments) {
    absl::flat_hash_map<const Instruction*, Instructions> values;
    for (const Instruction* op : callee.PostOrder()) {
      std::vector<Instructions> operands;
      for (const Instruction* operand : op->operands()) operands.push_back(values.at(operand));
      if (op->Is(kParameter)) {
        values[op] = arguments[op->parameter_number()];
      } else {
        FERRY_ASSIGN_OR_RETURN(values[op], Rebuild(*op, operands));
      }
    }
    return values.at(callee.root());
  }

 private:
  absl::StatusOr<Instructions> Rebuild(const Instruction& op,
                                       absl::Span<const Instructions> operands) {
    if (op.Is(kCall) || op.Is(kFusion)) return Inline(*op.callee(), operands);
    if (op.Is(kConditional)) return SelectBranch(op, operands);
    Instructions leaves;
    for (const Instructions& operand : operands) {
      leaves.insert(leaves.end(), operand.begin(), operand.end());
    }
    if (IsScalarArithmetic(op)) return Instructions{into_->AddClone(op, leaves)};
    if (op.Is(kGetTupleElement)) {
      const auto first = leaves.begin() + op.operand(0)->shape().LeafNumber({op.tuple_index()});
      return Instructions(first, first + op.shape().leaf_count());
    }
    const bool moves_one_element = op.Has(kMovesData) && op.operand_count() == 1 &&
                                   op.shape().element_count() == 1 &&
                                   op.shape().type() == op.operand(0)->shape().type();
    if (op.Is(kTuple) || op.Is(kOptBarrier) || IsAnnotation(op) || moves_one_element) return leaves;
    return ErrorAt(
        op,
        Cat("'", Spelling(op.opcode()), "' of shape ", op.shape().ToStringWithoutLayout(),
            " cannot be compiled inside the '", Spelling(caller_.opcode()), "' '", caller_.name(),
            "'; expected elementwise operations on scalars, calls and conditionals"),
        absl::StatusCode::kUnimplemented);
  }

  // Scalar operations cannot trap, so every branch may run. The last is the default.
  absl::StatusOr<Instructions> SelectBranch(const Instruction& op,
                                            absl::Span<const Instructions> operands) {
    Builder builder(into_, &op);
    const Term selector(builder, operands[0][0]);
    const bool by_index = selector.value()->shape().type() != ElementType::kPred;
    int64_t branch = std::ssize(op.callees()) - 1;
    FERRY_ASSIGN_OR_RETURN(Instructions result, Inline(*op.callee(branch), {operands.back()}));
    while (branch-- > 0) {
      FERRY_ASSIGN_OR_RETURN(const Instructions leaves,
                             Inline(*op.callee(branch), {operands[branch + 1]}));
      const Term taken = by_index ? selector == static_cast<double>(branch) : selector;
      for (size_t i = 0; i < result.size(); ++i) {
        result[i] = builder.Select(taken.value(), leaves[i], result[i]);
      }
    }
    return result;
  }

  Computation* into_;
  const Instruction& caller_;
};

// A new computation, since the original may be an ordinary callee too.
absl::StatusOr<Computation*> Flatten(const Computation& original, const Instruction& caller) {
  Computation* flat = original.module().AddComputation(original.name());
  std::vector<Instructions> parameters;
  for (const Instruction* parameter : original.parameters()) {
    parameters.push_back({flat->AddClone(*parameter, {})});
  }
  FERRY_ASSIGN_OR_RETURN(const Instructions leaves,
                         Flattener(flat, caller).Inline(original, parameters));
  flat->set_root(Builder(flat, original.root()).Nest(original.root()->shape(), leaves));
  return flat;
}

}  // namespace

absl::StatusOr<bool> FlattenScalarComputations(Module& module) {
  absl::flat_hash_map<const Computation*, Computation*> flattened;
  bool changed = false;
  for (Instruction* op : module.PostOrder()) {
    if (!CallsOnScalars(*op)) continue;
    std::vector<Computation*> callees = op->callees();
    for (Computation*& callee : callees) {
      Computation*& flat = flattened[callee];
      if (flat == nullptr) {
        FERRY_ASSIGN_OR_RETURN(flat, IsFlat(*callee) ? callee : Flatten(*callee, *op));
      }
      changed |= flat != callee;
      callee = flat;
    }
    op->SetCallees(std::move(callees));
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace ferry
