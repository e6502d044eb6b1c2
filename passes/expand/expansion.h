// What the passes that turn one instruction into several share.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/module.h"

namespace ferry {

// Builds an equivalent of `op` beside it, or returns null to leave it alone.
using Expander = absl::FunctionRef<Instruction*(Builder& builder, Instruction& op)>;

// Offers `expand` each instruction of every computation, callees first, except those that have a
// host operand or result. Returns whether any was replaced.
bool ExpandEach(Module& module, Expander expand);

// Repeats `scalar`, a computation that flatten-scalar-computations has left, on `arrays` of the
// same dimensions. Returns the leaves of its result.
Instructions ApplyToArrays(Builder& builder, const Computation& scalar, InstructionSpan arrays);

// `x`, or its broadcast if it is a scalar.
Instruction* BroadcastScalar(Builder& builder, Instruction* x, DimSpan dims);

// The shape of an operation that gives an array of `dims` for each of `arrays`: a tuple, unless
// there is just one.
Shape VariadicShape(InstructionSpan arrays, DimSpan dims);

}  // namespace ferry
