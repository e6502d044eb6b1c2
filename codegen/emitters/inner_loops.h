// Instructions each of whose elements one thread folds from many, in order.
#pragma once

#include "ferry/codegen/emitters/evaluator.h"

namespace ferry {

// `instruction` is a reduce, a reduce-window, a dot or a convolution.
Elements EmitInnerLoop(Evaluator& evaluator, const Instruction& instruction, const Index& position);

// sum + lhs * rhs, in the type of `sum`.
Element MultiplyAdd(const Element& lhs, const Element& rhs, const Element& sum);

// The reducer of a reduce or reduce-window, on what it has so far and what comes next.
Elements EmitReducer(const Instruction& reduce, ElementSpan so_far, ElementSpan next);

}  // namespace ferry
