#include "ferry/passes/expand/expand_stateful_rng.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/rewriting/formula.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using enum ElementType;

bool UsesCounter(const Instruction* op) {
  return op->Is(Opcode::kRng) || op->Is(Opcode::kRngGetAndUpdateState);
}

Instruction* AdvanceCounter(Builder& b, int64_t steps) {
  Instruction* call =
      b.Op(Opcode::kCustomCall, Shape(kU64, {2}), {},
           CustomCallAttrs{.target = std::string(kAdvanceRandomCounter), .has_side_effect = true});
  call->raw_attributes().push_back({"backend_config", Cat("\"", steps, "\"")});
  return call;
}

// Each element has one block of Philox, which is two words.
Instruction* Draw(Builder& b, const Instruction& op, Instruction* counter) {
  const Shape& shape = op.shape();
  const int64_t count = shape.element_count();
  Instruction* state = b.Concatenate({b.Zeros(Shape(kU64, {1})), counter}, 0);
  Instruction* blocks = b.GetTupleElement(
      b.Op(Opcode::kRngBitGenerator, Shape::Tuple({state->shape(), Shape(kU64, {count, 2})}),
           {state}, RngBitGeneratorAttrs{RngAlgorithm::kPhilox}),
      1);
  const auto word = [&](int64_t i) {
    return Term(b, b.Reshape(b.SliceInDim(blocks, 1, i, i + 1), shape.dims()));
  };
  const auto bound = [&](int64_t i) { return Term(b, b.Broadcast(op.operand(i), shape.dims())); };
  if (!IsFloat(shape.type())) {
    const Term low = bound(0).To(kU64);
    const Term range = bound(1).To(kU64) - low;
    if (shape.type() == kPred) return (low | (word(0) & range)).To(kPred).value();
    return Select(range == 0, low, low + word(0).Apply(Opcode::kRemainder, range))
        .To(shape.type())
        .value();
  }
  const ElementType wide = shape.type() == kF64 ? kF64 : kF32;
  const auto fraction = [&](int64_t i, ElementType precision) {
    const int bits = InfoOf(precision).mantissa_bits + 1;
    return (word(i) >> (64 - bits)).To(wide) * std::ldexp(1.0, -bits);
  };
  const Term first = bound(0).To(wide);
  const Term second = bound(1).To(wide);
  if (op.attrs<RngAttrs>().distribution == RngDistribution::kNormal) {
    const Term radius = (-2 * (1 - fraction(0, wide)).Apply(Opcode::kLog)).Apply(Opcode::kSqrt);
    const Term angle = 2 * std::numbers::pi * fraction(1, wide);
    return (first + second * radius * angle.Apply(Opcode::kCosine)).To(shape.type()).value();
  }
  // Rounding may reach the upper bound, which is excluded.
  const Term x = (first + (second - first) * fraction(0, shape.type())).To(shape.type());
  return Select(x >= bound(1), bound(0), x).value();
}

}  // namespace

absl::StatusOr<bool> ExpandStatefulRng(Module& module) {
  bool changed = false;
  for (Computation* computation : module.computations()) {
    Instructions order = computation->PostOrder();
    if (std::ranges::none_of(order, UsesCounter)) continue;
    for (Instruction*& op : order) {
      if (!UsesCounter(op)) continue;
      const bool draws = op->Is(Opcode::kRng);
      Builder b(op);
      Instruction* counter =
          AdvanceCounter(b, draws ? op->shape().element_count() : op->attrs<RngStateAttrs>().delta);
      computation->Replace(op, draws ? Draw(b, *op, counter) : counter);
      op = counter;  // Its place among the side effects.
    }
    const absl::flat_hash_set<const Instruction*> placed(order.begin(), order.end());
    for (Instruction* added : computation->instructions()) {
      if (!placed.contains(added)) order.push_back(added);
    }
    computation->SetOrder(order);
    changed = true;
  }
  return changed;
}

}  // namespace ferry
