#include "ferry/passes/library/rewrite_solvers.h"

#include <limits>
#include <string>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/kernels/library_types.h"
#include "ferry/passes/rewriting/rewrite_steps.h"

namespace ferry {
namespace {

Instruction* RewriteSolve(const Instruction& solve) {
  Builder b(&solve);
  const Shape& shape = solve.shape();
  const ElementType wide = WidenedType(shape.type());
  if (wide == shape.type()) return nullptr;
  Instruction* widened = b.Op(
      Opcode::kTriangularSolve, shape.WithType(wide),
      {b.Convert(solve.operand(0), wide), b.Convert(solve.operand(1), wide)}, solve.attributes());
  return b.Convert(widened, shape.type());
}

// Some libraries take a NaN for a good pivot. It then spreads to the last element.
Instruction* Succeeded(Builder& b, Instruction* factors, Instruction* status) {
  const Dims& dims = factors->shape().dims();
  Dims starts(dims.size() - 2, 0);
  starts.insert(starts.end(), 2, dims.back() - 1);
  Instruction* last = b.Reshape(b.Slice(factors, starts, dims), status->shape().dims());
  Instruction* reported = b.Compare(Comparison::kEq, status, b.Splat(status->shape(), 0));
  return b.Binary(Opcode::kAnd, reported, b.Compare(Comparison::kEq, last, last));
}

Instruction* RewriteCholesky(const Instruction& cholesky) {
  Builder b(&cholesky);
  const bool lower = cholesky.attrs<CholeskyAttrs>().lower;
  Instruction* a = b.Convert(cholesky.operand(0), WidenedType(cholesky.shape().type()));
  const Shape& shape = a->shape();
  const Dims batch_dims = Sequence(shape.rank() - 2);
  const Shape statuses(ElementType::kS32, Permute(shape.dims(), batch_dims));
  Instruction* call =
      b.Op(Opcode::kCustomCall, Shape::Tuple({shape, statuses}), {a},
           CustomCallAttrs{.target = std::string(lower ? kCholeskyLower : kCholeskyUpper),
                           .aliases = {{.output = {0}, .operand = 0}}});

  Instruction* factors = b.GetTupleElement(call, 0);
  Instruction* succeeded =
      b.Broadcast(Succeeded(b, factors, b.GetTupleElement(call, 1)), shape.dims(), batch_dims);

  const Shape indices = shape.WithType(ElementType::kS32);
  Instruction* row = b.Iota(indices, shape.rank() - 2);
  Instruction* in_triangle =
      b.Compare(lower ? Comparison::kGe : Comparison::kLe, row, b.Iota(indices, shape.rank() - 1));
  Instruction* triangle = b.Select(in_triangle, factors, b.Splat(shape, 0));
  Instruction* failure = b.Splat(shape, std::numeric_limits<double>::quiet_NaN());
  return b.Convert(b.Select(succeeded, triangle, failure), cholesky.shape().type());
}

}  // namespace

absl::StatusOr<bool> RewriteSolvers(Module& module) {
  const bool changed = RewriteSteps(module, Opcode::kTriangularSolve, RewriteSolve);
  return RewriteSteps(module, Opcode::kCholesky, RewriteCholesky) || changed;
}

}  // namespace ferry
