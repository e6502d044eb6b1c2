#include "ferry/passes/analysis/kernels/gemm_mapping.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ferry/ir/computation.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/kernels/blas_types.h"
#include "ferry/passes/analysis/kernels/gemm_epilogue.h"

namespace ferry {
namespace {

// Matrices narrower than this are slower as a batch than transposed into one.
constexpr int64_t kMinBatchedWidth = 64;

// One loop of the product, with its stride in each array: zero where it does not index that array.
struct Loop {
  int64_t size = 1;
  int64_t lhs = 0;
  int64_t rhs = 0;
  int64_t result = 0;
};

using Loops = std::vector<Loop>;

// Joins loops that are adjacent in all three arrays. The most minor comes first.
Loops Coalesce(Loops loops) {
  std::erase_if(loops, [](const Loop& loop) { return loop.size == 1; });
  std::ranges::sort(loops, {}, [](const Loop& it) { return std::pair(it.result, it.lhs); });
  Loops joined;
  for (const Loop& loop : loops) {
    Loop* inner = joined.empty() ? nullptr : &joined.back();
    if (inner != nullptr && loop.lhs == inner->lhs * inner->size &&
        loop.rhs == inner->rhs * inner->size && loop.result == inner->result * inner->size) {
      inner->size *= loop.size;
    } else {
      joined.push_back(loop);
    }
  }
  return joined;
}

struct LoopNest {
  Loops batch;
  Loops lhs_free;
  Loops rhs_free;
  Loops contracting;
};

LoopNest LoopsOf(const Instruction& dot, const StridedView& lhs, const StridedView& rhs,
                 const StridedView& result) {
  const auto& attrs = dot.attrs<DotAttrs>();
  LoopNest nest;
  const int64_t* result_stride = result.strides.data();
  for (size_t i = 0; i < attrs.lhs_batch.size(); ++i) {
    const int64_t dim = attrs.lhs_batch[i];
    nest.batch.push_back(
        {lhs.dims[dim], lhs.strides[dim], rhs.strides[attrs.rhs_batch[i]], *result_stride++});
  }
  for (const int64_t dim : FreeDims(dot, 0)) {
    nest.lhs_free.push_back({lhs.dims[dim], lhs.strides[dim], 0, *result_stride++});
  }
  for (const int64_t dim : FreeDims(dot, 1)) {
    nest.rhs_free.push_back({rhs.dims[dim], 0, rhs.strides[dim], *result_stride++});
  }
  for (size_t i = 0; i < attrs.lhs_contracting.size(); ++i) {
    const int64_t dim = attrs.lhs_contracting[i];
    nest.contracting.push_back(
        {lhs.dims[dim], lhs.strides[dim], rhs.strides[attrs.rhs_contracting[i]], 0});
  }
  return nest;
}

// The most minor free loop is a side of the matrix. The others repeat the other factor.
std::optional<Loop> TakeMatrixSide(const Loops& free, Loops& batch) {
  const Loops loops = Coalesce(free);
  if (loops.empty() || (loops.size() > 1 && loops[0].size < kMinBatchedWidth)) return std::nullopt;
  batch.insert(batch.end(), loops.begin() + 1, loops.end());
  return loops[0];
}

std::optional<GemmMatrix> MatrixOf(int64_t Loop::* stride, const Loop& rows, const Loop& columns,
                                   const Loops& batch) {
  const bool transposed = rows.*stride != 1;
  const Loop& minor = transposed ? columns : rows;
  const int64_t leading = transposed ? rows.*stride : columns.*stride;
  if (minor.*stride != 1 || leading < minor.size ||
      std::max({leading, rows.size, columns.size}) > kMaxBlasInteger) {
    return std::nullopt;
  }
  return GemmMatrix{transposed, leading, batch[0].*stride, batch[1].*stride};
}

struct Mapping {
  GemmDescriptor descriptor;
  bool swapped = false;  // A is the dot's right operand.
};

std::optional<Mapping> Map(const Instruction& dot, const StridedView& lhs, const StridedView& rhs,
                           const StridedView& result) {
  LoopNest nest = LoopsOf(dot, lhs, rhs, result);
  const std::optional<Loop> lhs_side = TakeMatrixSide(nest.lhs_free, nest.batch);
  const std::optional<Loop> rhs_side = TakeMatrixSide(nest.rhs_free, nest.batch);
  const Loops depth = Coalesce(nest.contracting);
  Loops batch = Coalesce(nest.batch);
  if (!lhs_side || !rhs_side || depth.size() != 1 || batch.size() > 2) return std::nullopt;
  batch.resize(2);
  if (batch[0].size < batch[1].size) std::swap(batch[0], batch[1]);

  // C's rows are whichever side is minor in the result: the transpose of L R is R' L'.
  const bool swapped = lhs_side->result != 1;
  const Loop& rows = swapped ? *rhs_side : *lhs_side;
  const Loop& columns = swapped ? *lhs_side : *rhs_side;
  const auto a = MatrixOf(swapped ? &Loop::rhs : &Loop::lhs, rows, depth[0], batch);
  const auto b = MatrixOf(swapped ? &Loop::lhs : &Loop::rhs, depth[0], columns, batch);
  const auto c = MatrixOf(&Loop::result, rows, columns, batch);
  if (!a || !b || !c || batch[0].size * batch[1].size > kMaxBlasInteger) return std::nullopt;

  const auto& attrs = dot.attrs<DotAttrs>();
  const ElementType type = dot.operand(0)->shape().type();
  const bool exact = std::max(attrs.lhs_precision, attrs.rhs_precision) == Precision::kHighest;
  return Mapping{{type, dot.shape().type(), rows.size, columns.size, depth[0].size, batch[0].size,
                  batch[1].size, *a, *b, *c, type == ElementType::kF32 && !exact},
                 swapped};
}

// Follows views from `value` back to a parameter, which `value` is left pointing to.
std::optional<StridedView> ViewIntoParameter(const Instruction*& value) {
  std::vector<const Instruction*> views;
  for (; IsView(*value); value = value->operand(0)) views.push_back(value);
  if (!value->Is(Opcode::kParameter)) return std::nullopt;
  std::optional<StridedView> view = StridedView::Dense(value->shape().dims());
  for (auto next = views.rbegin(); view && next != views.rend(); ++next) {
    view = ViewOfResult(**next, *view);
  }
  return view;
}

// The body's one dot, as its result is arranged before any epilogue. Null if there is none.
const Instruction* ProductIn(const Computation& body) {
  const Instructions members = body.instructions();
  const auto dot = std::ranges::find(members, Opcode::kDot, &Instruction::opcode);
  if (dot == members.end()) return nullptr;
  const Instruction* product = *dot;
  while (
      !product->is_root() && product->users().size() == 1 &&
      (product->users()[0]->Is(Opcode::kReshape) || product->users()[0]->Is(Opcode::kTranspose))) {
    product = product->users()[0];
  }
  return product;
}

// Returns whether all that follows `product` in its fusion is an epilogue.
bool DescribeEpilogue(const Instruction& product, GemmCall& call) {
  GemmDescriptor& gemm = call.descriptor;
  const std::vector<Epilogue> epilogues = EpiloguesOf(product, gemm.m);
  if (epilogues.empty() || !epilogues.back().result()->is_root()) return false;
  const Epilogue& epilogue = epilogues.back();
  const auto number_of = [](const Instruction* term) {
    return term->Is(Opcode::kParameter) ? std::optional(term->parameter_number()) : std::nullopt;
  };
  gemm.has_addend = epilogue.addend != nullptr;
  gemm.has_bias = epilogue.bias != nullptr;
  gemm.activation = epilogue.activation;
  if (gemm.has_addend) call.addend = number_of(epilogue.addend);
  if (gemm.has_bias) call.bias = number_of(epilogue.bias->operand(0));
  const bool only_adds = !gemm.has_bias && gemm.activation == GemmActivation::kNone;
  return gemm.has_addend == call.addend.has_value() && gemm.has_bias == call.bias.has_value() &&
         (only_adds || ByteWidth(gemm.output_type) <= 4);
}

}  // namespace

Dims FreeDims(const Instruction& dot, int64_t operand) {
  const auto& attrs = dot.attrs<DotAttrs>();
  Dims bound = operand == 0 ? attrs.lhs_batch : attrs.rhs_batch;
  const Dims& contracting = operand == 0 ? attrs.lhs_contracting : attrs.rhs_contracting;
  bound.insert(bound.end(), contracting.begin(), contracting.end());
  return OtherDims(dot.operand(operand)->shape().rank(), bound);
}

int64_t FirstResultDim(const Instruction& dot, int64_t operand) {
  return std::ssize(dot.attrs<DotAttrs>().lhs_batch) +
         (operand == 0 ? 0 : std::ssize(FreeDims(dot, 0)));
}

bool MapsToGemm(const Instruction& dot, const StridedView& lhs, const StridedView& rhs,
                const StridedView& result) {
  return Map(dot, lhs, rhs, result).has_value();
}

bool IsGemm(const Instruction& step) {
  return step.Is(Opcode::kFusion) && step.attrs<FusionAttrs>().kind == FusionKind::kGemm;
}

absl::StatusOr<GemmCall> GemmCallOf(const Instruction& fusion) {
  const auto malformed = [&] { return ErrorAt(fusion, "this gemm fusion is not one BLAS call"); };
  const Instruction* product = ProductIn(*fusion.callee());
  if (product == nullptr) return malformed();
  const Instruction* dot = product;
  std::optional<StridedView> result = StridedView::Dense(product->shape().dims());
  for (; result && (dot->Is(Opcode::kReshape) || dot->Is(Opcode::kTranspose));
       dot = dot->operand(0)) {
    result = ViewOfOperand(*dot, *result);
  }
  if (!result || !dot->Is(Opcode::kDot)) return malformed();
  const Instruction* lhs_source = dot->operand(0);
  const Instruction* rhs_source = dot->operand(1);
  const std::optional<StridedView> lhs = ViewIntoParameter(lhs_source);
  const std::optional<StridedView> rhs = ViewIntoParameter(rhs_source);
  if (!lhs || !rhs) return malformed();
  const std::optional<Mapping> mapping = Map(*dot, *lhs, *rhs, *result);
  if (!mapping) return malformed();
  const int width = ByteWidth(mapping->descriptor.input_type);
  GemmCall call = {mapping->descriptor,
                   {lhs_source->parameter_number(), lhs->offset * width},
                   {rhs_source->parameter_number(), rhs->offset * width}};
  if (mapping->swapped) std::swap(call.a, call.b);
  if (!product->is_root() && !DescribeEpilogue(*product, call)) return malformed();
  return call;
}

}  // namespace ferry
