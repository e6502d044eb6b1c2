// The definitions of the operations. Each takes a verified instruction and the leaves of its
// operands, and cannot fail. The evaluator does not call them for an empty result.
#pragma once

#include "absl/functional/function_ref.h"
#include "ferry/ir/computation.h"
#include "ferry/ir/interpreter/arrays.h"

namespace ferry::interpreter {

// Applies a computation on scalars to each element of vectors of one length, one vector for each
// parameter, and gives a vector for each leaf of its result.
using MapFunction = absl::FunctionRef<Literals(const Computation&, LiteralSpan)>;

// elementwise.cc. The result has the dimensions of the operands, whatever `op` says; scalars among
// them are broadcast.
Literal Elementwise(const Instruction& op, LiteralSpan operands);

// conversions.cc
Literal Convert(const Literal& x, ElementType type);
Literal ReducePrecision(const Literal& x, const ReducePrecisionAttrs& attrs);

// movement.cc
Literal Iota(const Instruction& op, LiteralSpan operands);
Literal Bitcast(const Instruction& op, LiteralSpan operands);
Literal Broadcast(const Instruction& op, LiteralSpan operands);
Literal Reverse(const Instruction& op, LiteralSpan operands);
Literal Concatenate(const Instruction& op, LiteralSpan operands);
Literal Slice(const Instruction& op, LiteralSpan operands);
Literal Pad(const Instruction& op, LiteralSpan operands);
Literal DynamicSlice(const Instruction& op, LiteralSpan operands);
Literal DynamicUpdateSlice(const Instruction& op, LiteralSpan operands);

// indexing.cc
Literal Gather(const Instruction& op, LiteralSpan operands);
Literals Scatter(const Instruction& op, LiteralSpan operands, MapFunction map);
// Combines element i of `updates` into `targets` at positions[i], for each i in turn.
void CombineAt(Literals& targets, const Positions& positions, LiteralSpan updates,
               const Computation& combiner, MapFunction map);

// reductions.cc
Literals Reduce(const Instruction& op, LiteralSpan operands, MapFunction map);
Literals ReduceWindow(const Instruction& op, LiteralSpan operands, MapFunction map);
Literals SelectAndScatter(const Instruction& op, LiteralSpan operands, MapFunction map);
// For each position of `window` over an array of `input`, the element under its tap number `tap`.
Positions WindowTaps(const Window& window, DimSpan input, DimSpan output, int64_t tap);
Dims WindowSizes(const Window& window);

// sorting.cc
Literals Sort(const Instruction& op, LiteralSpan operands, MapFunction map);
Literals TopK(const Instruction& op, LiteralSpan operands);
// Keys whose unsigned order is that of real elements, with -NaN first, -0 before 0, and NaN last.
std::vector<uint64_t> TotalOrderKeys(const Literal& x);

// products.cc. Sums are kept in the widest type and rounded once.
Literal Dot(const Instruction& op, LiteralSpan operands);
Literal RaggedDot(const Instruction& op, LiteralSpan operands);
Literal Convolution(const Instruction& op, LiteralSpan operands);

// attention.cc
Literals Attention(const Instruction& op, LiteralSpan operands);

// factorizations.cc
Literal Cholesky(const Instruction& op, LiteralSpan operands);
Literal TriangularSolve(const Instruction& op, LiteralSpan operands);

// fft.cc
Literal Fft(const Instruction& op, LiteralSpan operands);

// random_bits.cc
Literals RngBitGenerator(const Instruction& op, LiteralSpan operands);
// Takes one step of `counter` for each element.
Literal Rng(const Instruction& op, LiteralSpan operands, uint64_t& counter);

// batch_norm.cc
Literals BatchNorm(const Instruction& op, LiteralSpan operands);

}  // namespace ferry::interpreter
