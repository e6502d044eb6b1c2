#include "ferry/passes/library/rewrite_quantized_dots.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/dequantization.h"
#include "ferry/passes/analysis/geometry.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/library/dequantization_tiles.h"
#include "ferry/passes/simplify/sink_dequantization.h"

namespace ferry {
namespace {

// Up to here, the arithmetic of plain multiplies costs less than writing tiles and reading them.
int64_t MostFusedRows(const Instruction& dot, const Target& target) {
  if (!IsFloat(dot.shape().type())) return 1;
  return target.uses_gpu_kernels() ? 8 : 16;
}

Dims& BatchDims(DotAttrs& dot, int64_t side) { return side == 0 ? dot.lhs_batch : dot.rhs_batch; }

Dims& ContractingDims(DotAttrs& dot, int64_t side) {
  return side == 0 ? dot.lhs_contracting : dot.rhs_contracting;
}

int64_t FreeSize(const Instruction& dot, int64_t side) {
  return Product(Permute(dot.operand(side)->shape().dims(), FreeDims(dot, side)));
}

// A dot of floats may take bytes as they are. Both 16-bit floats hold every integer of 8 bits.
bool SpellOutWidening(Instruction& dot, int64_t side) {
  const ElementType type = dot.operand(side)->shape().type();
  if (!IsFloat(dot.shape().type()) || !IsQuantizedType(type) || ByteWidth(type) > 1) return false;
  const ElementType other = dot.operand(1 - side)->shape().type();
  const bool is_like_other = IsFloat(other) && ByteWidth(other) > 1 &&
                             InfoOf(other).exponent_bits >= InfoOf(type).exponent_bits;
  dot.SetOperand(
      side, Builder(&dot).Convert(dot.operand(side), is_like_other ? other : ElementType::kBF16));
  return true;
}

// The transpose that only elementwise members separate from the widened value, if any.
const Instruction* FindTranspose(const Dequantization& widening) {
  Instructions reached = {widening.value()};
  for (const Instruction* member : std::views::reverse(widening.members)) {
    if (std::ranges::count(reached, member) == 0) continue;
    if (member->Is(Opcode::kTranspose)) return member;
    if (!member->Has(kElementwise)) continue;
    reached.insert(reached.end(), member->operands().begin(), member->operands().end());
  }
  return nullptr;
}

// What gives the widened value when it is transposed by `permutation`.
Instruction* Untransposed(Builder& b, const Dequantization& widening, DimSpan permutation) {
  const Dims inverse = InversePermutation(permutation);
  const Dims dims = Permute(widening.value()->shape().dims(), inverse);
  absl::flat_hash_map<const Instruction*, Instruction*> made;
  const auto make = [&](const auto& self, Instruction* x) -> Instruction* {
    if (made.contains(x)) return made.at(x);
    const bool is_member = std::ranges::count(widening.members, x) > 0;
    Instruction* result = nullptr;
    if (is_member && x->Is(Opcode::kTranspose)) {
      result = b.Transpose(x->operand(0), Permute(x->dimensions(), inverse));
    } else if (is_member && x->Is(Opcode::kBroadcast)) {
      result = b.Broadcast(x->operand(0), dims, Permute(permutation, x->dimensions()));
    } else if (is_member && x->Has(kElementwise)) {
      Instructions operands;
      for (Instruction* operand : x->operands()) operands.push_back(self(self, operand));
      result = b.Op(x->opcode(), x->shape().WithDims(dims), operands, x->attributes());
    } else {
      result = b.Transpose(x, inverse);
    }
    return made[x] = result;
  };
  return make(make, widening.value());
}

void ReplaceAndSweep(Instruction& dot, Instruction* replacement) {
  dot.ReplaceAllUsesWith(replacement);
  dot.parent()->RemoveIfDead(&dot);
}

// The same product of the matrix as it lies in memory. Returns the dot that does the work.
Instruction* AbsorbTranspose(Instruction& dot, int64_t side, const Dequantization& widening,
                             DimSpan permutation) {
  Builder b(&dot);
  DotAttrs attrs = dot.attrs<DotAttrs>();
  for (Dims* dims : {&BatchDims(attrs, side), &ContractingDims(attrs, side)}) {
    *dims = Permute(permutation, *dims);
  }
  const Dims free = Permute(permutation, FreeDims(dot, side));
  const int64_t first = FirstResultDim(dot, side);
  Dims order = Sequence(dot.shape().rank());
  std::ranges::sort(absl::MakeSpan(order).subspan(first, free.size()), {},
                    [&](int64_t dim) { return free[dim - first]; });
  Instructions operands = dot.operands();
  operands[side] = Untransposed(b, widening, permutation);
  Instruction* product =
      b.Op(Opcode::kDot, dot.shape().WithDims(Permute(dot.shape().dims(), order)), operands, attrs);
  ReplaceAndSweep(dot, b.Transpose(product, InversePermutation(order)));
  return product;
}

// A dot for each row of the other operand. They merge into one kernel, which widens the matrix
// once.
void SplitRows(Instruction& dot, int64_t side) {
  Builder b(&dot);
  const int64_t other = 1 - side;
  const int64_t count = FreeSize(dot, other);
  const Dims free = FreeDims(dot, other);
  const Dims kept = OtherDims(dot.operand(other)->shape().rank(), free);
  Instruction* rows = b.Reshape(b.Transpose(dot.operand(other), Joined(free, kept)),
                                Joined({count}, Permute(dot.operand(other)->shape().dims(), kept)));
  DotAttrs attrs = dot.attrs<DotAttrs>();
  for (Dims* dims : {&BatchDims(attrs, other), &ContractingDims(attrs, other)}) {
    for (int64_t& dim : *dims) dim = 1 + std::ranges::find(kept, dim) - kept.begin();
  }
  const int64_t axis = FirstResultDim(dot, other);
  const DimSpan result = dot.shape().dims();
  const Shape shape =
      dot.shape().WithDims(Joined(result.first(axis), {1}, result.subspan(axis + free.size())));
  Instructions operands = dot.operands();
  Instructions products;
  for (int64_t row = 0; row < count; ++row) {
    operands[other] = b.SliceInDim(rows, 0, row, row + 1);
    products.push_back(b.Op(Opcode::kDot, shape, operands, attrs));
  }
  ReplaceAndSweep(dot, b.Reshape(b.Concatenate(products, axis), result));
}

// A large transpose takes a kernel of its own, which writes its result.
bool FusesIntoReduction(const Dequantization& widening) {
  const int64_t count = widening.value()->shape().element_count();
  return std::ranges::none_of(widening.members, [&](const Instruction* member) {
    return TiledTranspose(*member) && 8 * member->shape().element_count() >= count;
  });
}

bool RewriteComputation(Computation& computation, const CompileOptions& options);

bool RewriteDot(Instruction* dot, const CompileOptions& options) {
  const auto size = [&](int64_t side) { return dot->operand(side)->shape().element_count(); };
  bool changed = false;
  const int64_t larger = size(0) > size(1) ? 0 : 1;
  for (const int64_t side : {larger, 1 - larger}) {
    if (size(side) >= LeastDequantizedBytes(options) / 2) changed |= SpellOutWidening(*dot, side);
    std::optional<Dequantization> widening = Dequantization::Of(dot->operand(side), options);
    if (!widening || FreeSize(*dot, side) == 1) continue;

    const int64_t rows = FreeSize(*dot, 1 - side);
    if (rows <= MostFusedRows(*dot, options.target)) {
      if (const Instruction* transpose = FindTranspose(*widening)) {
        dot = AbsorbTranspose(*dot, side, *widening, Dims(transpose->dimensions()));
        widening = Dequantization::Of(dot->operand(side), options);
        changed = true;
      }
      if (!widening || FusesIntoReduction(*widening)) {
        if (rows > 1) SplitRows(*dot, side);
        return changed || rows > 1;
      }
    }
    const Instruction* loop = TileDequantization(*dot, side, *widening, options);
    if (loop == nullptr) continue;
    // One unit of the axis, such as an expert, may still be too large.
    RewriteComputation(*loop->while_body(), options);
    return true;
  }
  return changed;
}

bool RewriteRaggedDot(Instruction& dot, const CompileOptions& options) {
  const std::optional<Dequantization> widening = Dequantization::Of(dot.operand(1), options);
  return widening && TileDequantization(dot, 1, *widening, options) != nullptr;
}

bool RewriteComputation(Computation& computation, const CompileOptions& options) {
  bool changed = false;
  for (Instruction* op : computation.PostOrder()) {
    const bool is_dot = op->Is(Opcode::kDot) || op->Is(Opcode::kRaggedDot);
    if (op->removed() || !is_dot || !IsOnDevice(*op) || HasEmptyArray(*op)) continue;
    changed |= op->Is(Opcode::kDot) ? RewriteDot(op, options) : RewriteRaggedDot(*op, options);
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> RewriteQuantizedDots(Module& module, const CompileOptions& options) {
  bool changed = false;
  const std::vector<Computation*> computations = module.ControlFlowComputations();
  for (Computation* computation : std::views::reverse(computations)) {
    // A plan's loop over tiles of the other operand takes this one whole.
    changed |= SinkDequantizationIntoLoops(*computation, options);
    changed |= RewriteComputation(*computation, options);
  }
  return changed;
}

}  // namespace ferry
