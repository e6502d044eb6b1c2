#include "ferry/passes/library/rewrite_ragged_dots.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/ir/ragged_dot.h"
#include "ferry/passes/analysis/kernels/blas_types.h"
#include "ferry/passes/analysis/kernels/grouped_gemm_mapping.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/library/ragged_blocks.h"
#include "ferry/passes/rewriting/group_bounds.h"

namespace ferry {
namespace {

using enum Opcode;

// Sets of an array's dimensions that each become one. The last two are the sides of its matrices.
using Roles = std::vector<Dims>;

int64_t SizeOf(const Instruction* x, DimSpan dims) {
  return Product(Permute(x->shape().dims(), dims));
}

// `x` with a dimension for each role, in their order.
Instruction* Merge(Builder& b, Instruction* x, const Roles& roles) {
  Dims order;
  Dims sizes;
  for (const Dims& role : roles) {
    order = Joined(order, role);
    sizes.push_back(SizeOf(x, role));
  }
  return b.Reshape(b.Transpose(x, order), sizes);
}

// A factor as a BLAS reads it.
struct Factor {
  Instruction* value = nullptr;
  Dims dims;  // For each role.
};

// The roles keep the order that they have in memory as far as a BLAS allows, so that the usual
// layouts need no transpose. Those in `leading` come first in any case.
Factor MergeForBlas(Builder& b, Instruction* x, Roles roles, ElementType type,
                    int64_t leading = 0) {
  if (IsOnDevice(*x, kTranspose)) {
    for (Dims& role : roles) role = Permute(x->dimensions(), role);
    x = x->operand(0);
  }
  Dims order = Sequence(std::ssize(roles));
  std::stable_sort(order.begin() + leading, order.end(), [&](int64_t i, int64_t j) {
    const auto place = [&](int64_t role) {
      return SizeOf(x, roles[role]) > 1 ? roles[role][0] : -1;
    };
    return place(i) < place(j);
  });
  if (order.back() < std::ssize(roles) - 2) order = Sequence(std::ssize(roles));
  Roles ordered;
  for (const int64_t role : order) ordered.push_back(roles[role]);
  return {Merge(b, b.Convert(x, type), ordered), InversePermutation(order)};
}

class Rewriter {
 public:
  Rewriter(const Instruction& op, const CompileOptions& options)
      : op_(op),
        attrs_(op.attrs<RaggedDotAttrs>()),
        dims_(RaggedDims::Of(op)),
        b_(&op),
        lhs_(op.operand(0)),
        rhs_(op.operand(1)),
        uses_blas_(options.use_blas && (IsFloat(type()) || IsComplex(type()))) {}

  Instruction* Rewrite() {
    if (lhs_->shape().element_count() == 0 || rhs_->shape().element_count() == 0) {
      return b_.Zeros(op_.shape());
    }
    if (dims_.kind == RaggedKind::kBatch) {
      return b_.Op(kDot, op_.shape(), {lhs_, rhs_},
                   DotAttrs{attrs_.lhs_batch, attrs_.lhs_contracting, attrs_.rhs_batch,
                            attrs_.rhs_contracting, attrs_.lhs_precision, attrs_.rhs_precision});
    }
    if (groups() == 0) return b_.Zeros(op_.shape());
    return b_.Reshape(dims_.kind == RaggedKind::kRows ? Rows() : Contraction(), op_.shape().dims());
  }

 private:
  ElementType type() const { return op_.shape().type(); }
  int64_t groups() const { return op_.operand(2)->shape().dims().back(); }
  int64_t batch() const { return SizeOf(lhs_, attrs_.lhs_batch); }
  int64_t extent() const { return lhs_->shape().dim(dims_.ragged); }

  // As `dims`, for a ragged dimension that has taken in others of `width` elements.
  Instruction* Sizes(DimSpan dims, int64_t width) {
    Instruction* sizes = op_.operand(2);
    if (width > 1 || sizes->shape().type() != ElementType::kS32) {
      sizes = ClampedSizes(b_, sizes, extent());
      sizes = b_.Binary(kMultiply, sizes, b_.Splat(sizes->shape(), static_cast<double>(width)));
    }
    if (sizes->shape().element_count() == Product(dims)) return b_.Reshape(sizes, dims);
    return b_.Broadcast(sizes, dims, {std::ssize(dims) - 1});
  }

  // Null if a size exceeds a BLAS's integers.
  Instruction* Call(DimSpan dims, const Factor& lhs, const Factor& rhs, Instruction* sizes,
                    RaggedDotAttrs attrs) {
    attrs.lhs_precision = attrs_.lhs_precision;
    attrs.rhs_precision = attrs_.rhs_precision;
    const ElementType result = type() == BlasFactorType(op_) ? type() : BlasSumType(op_);
    Instruction* call = b_.Op(kRaggedDot, Shape(result, dims),
                              {lhs.value, rhs.value, b_.Convert(sizes, ElementType::kS32)}, attrs);
    if (GroupedGemmOf(*call)) return b_.Convert(call, type());
    // Not what it reads, which the other form may need too.
    call->parent()->Remove(call);
    return nullptr;
  }

  Instruction* Rows() {
    const Roles of_lhs = {attrs_.lhs_batch, dims_.before, Joined({dims_.ragged}, dims_.after),
                          attrs_.lhs_contracting};
    const Roles of_rhs = {attrs_.rhs_batch, attrs_.rhs_group, attrs_.rhs_contracting,
                          dims_.rhs_free};
    const int64_t sharing = SizeOf(lhs_, dims_.before);
    Instruction* sizes = Sizes({batch(), sharing, groups()}, SizeOf(lhs_, dims_.after));
    if (uses_blas_) {
      const Factor lhs = MergeForBlas(b_, lhs_, of_lhs, BlasFactorType(op_), /*leading=*/2);
      const Factor rhs = MergeForBlas(b_, rhs_, of_rhs, BlasFactorType(op_));
      const Dims dims = {batch(), sharing, SizeOf(lhs_, of_lhs[2]), SizeOf(rhs_, of_rhs[3])};
      const RaggedDotAttrs attrs = {{lhs.dims[0]}, {lhs.dims[3]}, {rhs.dims[0]},
                                    {rhs.dims[2]}, {lhs.dims[2]}, {rhs.dims[1]}};
      if (Instruction* call = Call(dims, lhs, rhs, sizes, attrs)) return call;
    }
    Instruction* lhs = Merge(b_, lhs_, of_lhs);
    return RaggedRowsInBlocks(op_, lhs, Merge(b_, rhs_, of_rhs), sizes);
  }

  Instruction* Contraction() {
    const bool interleaved = op_.operand(2)->shape().rank() > 1 && SizeOf(lhs_, dims_.before) > 1;
    // Sizes that all of a sum shares cut it into runs, once the ragged dimension is its first.
    Dims pairs = Sequence(std::ssize(attrs_.lhs_contracting));
    auto* ragged = pairs.begin() + dims_.before.size();
    if (!interleaved) std::rotate(pairs.begin(), ragged, ragged + 1);
    Roles of_lhs = {attrs_.lhs_batch, Permute(attrs_.lhs_contracting, pairs), dims_.lhs_free};
    Roles of_rhs = {attrs_.rhs_batch, Permute(attrs_.rhs_contracting, pairs), dims_.rhs_free};
    Instruction* sizes = nullptr;
    if (interleaved) {
      lhs_ = Merge(b_, lhs_, of_lhs);
      rhs_ = Merge(b_, rhs_, of_rhs);
      of_lhs = of_rhs = {{0}, {1}, {2}};
      sizes = SortTermsByGroup();
    } else {
      sizes = Sizes({batch(), groups()}, SizeOf(lhs_, of_lhs[1]) / extent());
    }
    if (uses_blas_) {
      if (Instruction* call = ContractionCall(of_lhs, of_rhs, sizes)) return call;
    }
    Instruction* lhs = Merge(b_, lhs_, of_lhs);
    return RaggedContractionInBlocks(op_, lhs, Merge(b_, rhs_, of_rhs), sizes);
  }

  Instruction* ContractionCall(const Roles& of_lhs, const Roles& of_rhs, Instruction* sizes) {
    Factor lhs = MergeForBlas(b_, lhs_, of_lhs, BlasFactorType(op_));
    Factor rhs = MergeForBlas(b_, rhs_, of_rhs, BlasFactorType(op_));
    const bool swapped = IsWantedTransposed();
    if (swapped) std::swap(lhs, rhs);
    const Dims dims = {groups(), sizes->shape().dim(0), lhs.value->shape().dim(lhs.dims[2]),
                       rhs.value->shape().dim(rhs.dims[2])};
    Instruction* call =
        Call(dims, lhs, rhs, sizes,
             {{lhs.dims[0]}, {lhs.dims[1]}, {rhs.dims[0]}, {rhs.dims[1]}, {lhs.dims[1]}});
    if (call == nullptr || !swapped) return call;
    // In the result's own dimensions, so that it cancels the user's transpose.
    const int64_t rank = op_.shape().rank();
    Dims order = Sequence(rank);
    auto* rhs_free = order.end() - dims_.rhs_free.size();
    std::rotate(rhs_free - dims_.lhs_free.size(), rhs_free, order.end());
    return b_.Transpose(b_.Reshape(call, Permute(op_.shape().dims(), order)),
                        InversePermutation(order));
  }

  // As the gradient of weights that are stored [g,n,k] is.
  bool IsWantedTransposed() const {
    if (op_.is_root() || op_.users().size() != 1 || !op_.users()[0]->Is(kTranspose)) return false;
    return !dims_.lhs_free.empty() && op_.users()[0]->dimensions().back() ==
                                          op_.shape().rank() - std::ssize(dims_.rhs_free) - 1;
  }

  // For factors [b, terms, _] whose terms are several stretches, each with sizes of its own: brings
  // each group's terms together, and returns the sizes [b,g].
  Instruction* SortTermsByGroup() {
    const Instruction* original = op_.operand(0);
    const int64_t members = lhs_->shape().dim(0);
    const int64_t terms = lhs_->shape().dim(1);
    const int64_t stretches = SizeOf(original, dims_.before);
    const int64_t width = SizeOf(original, dims_.after);
    Instruction* sizes = ClampedSizes(b_, op_.operand(2), terms / stretches / width);
    sizes = b_.Binary(kMultiply, sizes, b_.Splat(sizes->shape(), static_cast<double>(width)));
    const GroupBounds bounds =
        GroupBounds::Of(b_, b_.Reshape(sizes, {members, stretches, groups()}), terms / stretches);

    Instruction* ends = RepeatBeforeGroups(b_, bounds.ends, terms / stretches);
    Instruction* is_past = b_.Compare(Comparison::kGe, b_.Iota(ends->shape(), 2), ends);
    Instruction* group =
        b_.Reshape(SumOverGroups(b_, is_past, b_.Splat(ends->shape(), 1)), {members, terms});
    Instruction* rows =
        b_.Reshape(b_.Iota(group->shape().WithDims({members * terms}), 0), {members, terms});
    Instruction* sorted = b_.Op(kSort, Shape::Tuple({group->shape(), rows->shape()}), {group, rows},
                                SortAttrs{.dimension = 1, .is_stable = true}, {FirstIsLess()});
    Instruction* order = b_.GetTupleElement(sorted, 1);
    for (Instruction** x : {&lhs_, &rhs_}) {
      *x = TakeRows(b_, b_.Reshape(*x, {members * terms, (*x)->shape().dim(2)}), order);
    }
    return b_.Reduce(kAdd, bounds.Lengths(b_), b_.Integer(0, ElementType::kS64), {1});
  }

  Computation* FirstIsLess() const {
    Builder body(op_.module().AddComputation("group_order"), &op_);
    Instructions parameters(4);
    for (Instruction*& x : parameters) x = body.Parameter(Shape::Scalar(ElementType::kS64));
    body.computation()->set_root(body.Compare(Comparison::kLt, parameters[0], parameters[1]));
    return body.computation();
  }

  const Instruction& op_;
  const RaggedDotAttrs& attrs_;
  RaggedDims dims_;
  Builder b_;
  Instruction* lhs_;
  Instruction* rhs_;
  bool uses_blas_;
};

}  // namespace

absl::StatusOr<bool> RewriteRaggedDots(Module& module, const CompileOptions& options) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    for (Instruction* op : computation->PostOrder()) {
      if (op->removed() || !IsOnDevice(*op, kRaggedDot)) continue;
      if (options.use_blas) changed |= WidenMissingFactorType(*op, options.target);
      if (options.use_blas && !HasEmptyArray(*op) && GroupedGemmOf(*op)) continue;
      computation->Replace(op, Rewriter(*op, options).Rewrite());
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
