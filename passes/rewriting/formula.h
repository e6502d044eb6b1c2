// Elementwise HLO written as C++ expressions.
#pragma once

#include <cstdint>

#include "ferry/ir/builder.h"

namespace ferry {

// An instruction, and the builder that adds what is computed from it.
class Term {
 public:
  Term(Builder& builder, Instruction* value) : builder_(&builder), value_(value) {}

  Instruction* value() const { return value_; }

  // A constant of this term's shape. For an integer type, `constant` must fit.
  Term Like(double constant) const { return With(builder_->Splat(value_->shape(), constant)); }
  Term To(ElementType type) const { return With(builder_->Convert(value_, type)); }
  Term Apply(Opcode opcode) const { return With(builder_->Unary(opcode, value_)); }
  Term Apply(Opcode opcode, Term y) const {
    return With(builder_->Binary(opcode, value_, y.value_));
  }
  Term Compare(Comparison direction, Term y, bool total_order = false) const {
    Instruction* compare = builder_->Compare(direction, value_, y.value_);
    compare->attrs<CompareAttrs>().total_order = total_order;
    return With(compare);
  }

  friend Term Select(Term predicate, Term on_true, Term on_false) {
    return predicate.With(
        predicate.builder_->Select(predicate.value_, on_true.value_, on_false.value_));
  }
  friend Term operator-(Term x) { return x.Apply(Opcode::kNegate); }
  friend Term operator!(Term x) { return x.Apply(Opcode::kNot); }

#define FERRY_TERM_OPERATOR(symbol, method, kind)                                     \
  friend Term operator symbol(Term x, Term y) { return x.method(kind, y); }           \
  friend Term operator symbol(Term x, double y) { return x.method(kind, x.Like(y)); } \
  friend Term operator symbol(double x, Term y) { return y.Like(x).method(kind, y); }
  FERRY_TERM_OPERATOR(+, Apply, Opcode::kAdd)
  FERRY_TERM_OPERATOR(-, Apply, Opcode::kSubtract)
  FERRY_TERM_OPERATOR(*, Apply, Opcode::kMultiply)
  FERRY_TERM_OPERATOR(/, Apply, Opcode::kDivide)
  FERRY_TERM_OPERATOR(&, Apply, Opcode::kAnd)
  FERRY_TERM_OPERATOR(|, Apply, Opcode::kOr)
  FERRY_TERM_OPERATOR(^, Apply, Opcode::kXor)
  FERRY_TERM_OPERATOR(<<, Apply, Opcode::kShiftLeft)
  FERRY_TERM_OPERATOR(>>, Apply, Opcode::kShiftRightLogical)
  FERRY_TERM_OPERATOR(==, Compare, Comparison::kEq)
  FERRY_TERM_OPERATOR(!=, Compare, Comparison::kNe)
  FERRY_TERM_OPERATOR(<, Compare, Comparison::kLt)
  FERRY_TERM_OPERATOR(>, Compare, Comparison::kGt)
  FERRY_TERM_OPERATOR(>=, Compare, Comparison::kGe)
#undef FERRY_TERM_OPERATOR

 private:
  Term With(Instruction* value) const { return {*builder_, value}; }

  Builder* builder_;
  Instruction* value_;
};

}  // namespace ferry
