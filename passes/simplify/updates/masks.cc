// Arithmetic on a whole array that changes, or depends on, only a few of its rows.
#include <algorithm>
#include <cmath>

#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/passes/rewriting/overwrite.h"
#include "ferry/passes/simplify/updates/lone_indices.h"
#include "ferry/passes/simplify/updates/outside.h"
#include "ferry/passes/simplify/updates/rewrites.h"

namespace ferry {
namespace {

// Finding the repeats among more indices than this, pair by pair, could cost more than it saves.
constexpr int64_t kMaxComparedIndices = 2048;

bool IsPositiveZero(const Instruction& x) {
  const std::optional<Literal> scalar = SplatValue(x);
  return scalar && !IsComplex(x.shape().type()) && scalar->GetDouble(0) == 0 &&
         !std::signbit(scalar->GetDouble(0));
}

// Whether its only user differs in the same box, and so takes it along.
bool IsPartOfLarger(const Instruction& x, const Box& box) {
  if (x.users().size() != 1 || x.is_root() || !x.users()[0]->Has(kElementwise)) return false;
  return std::ranges::any_of(FindDifferences(x.users()[0]), [&](const Difference& outer) {
    return outer.box == box && outer.outside.array != nullptr && outer.outside.array != &x;
  });
}

Instruction* NarrowToBox(Instruction& x, const UpdateScope& scope) {
  for (const auto& [box, outside] : FindDifferences(&x)) {
    if (outside.array == nullptr || outside.factor != nullptr || !scope.IsResident(outside.array) ||
        (outside.constant && !LacksNegativeZeros(*outside.array, scope.loops())) ||
        IsPartOfLarger(x, box)) {
      continue;
    }
    BoxBuilder b(scope, &x);
    return b.Write(outside.array, b.Restrict(&x, box), box);
  }
  return nullptr;
}

// A sum that starts from +0 is not changed by more zeros.
Instruction* NarrowSum(const Instruction& reduce, const UpdateScope& scope) {
  if (reduce.operand_count() != 2 || !scope.IsLarge(reduce.operand(0)->shape()) ||
      SimpleCombiner(*reduce.callee()) != Opcode::kAdd || !IsPositiveZero(*reduce.operand(1))) {
    return nullptr;
  }
  for (const auto& [box, outside] : FindDifferences(reduce.operand(0))) {
    const auto is_reduced = [&](int64_t dim) { return Contains(reduce.dimensions(), dim); };
    if (!outside.IsConstant() || outside.constant != 0 ||
        !std::ranges::all_of(box.PartialDims(), is_reduced)) {
      continue;
    }
    BoxBuilder b(scope, &reduce);
    return b.Op(Opcode::kReduce, reduce.shape(),
                {b.Restrict(reduce.operand(0), box), reduce.operand(1)}, reduce.attributes(),
                reduce.callees());
  }
  return nullptr;
}

// `where(iota == positions, row, array)`, with a position for each member of a batch.
Instruction* SelectToScatter(const Instruction& select, const UpdateScope& scope) {
  const Instruction* mask = select.operand(0);
  const int64_t rank = select.shape().rank();
  Dims places = Sequence(rank);
  if (IsOnDevice(*mask, Opcode::kBroadcast)) {
    places = mask->dimensions();
    mask = mask->operand(0);
  }
  if (!IsOnDevice(*mask, Opcode::kCompare) || !std::ranges::is_sorted(places)) return nullptr;
  const Comparison direction = mask->attrs<CompareAttrs>().direction;
  const int side = IsExactIota(*mask->operand(0)) ? 0 : 1;
  const Instruction& iota = *mask->operand(side);
  const Instruction& spread = *mask->operand(1 - side);
  Instruction* rows = select.operand(direction == Comparison::kEq ? 1 : 2);
  Instruction* array = select.operand(direction == Comparison::kEq ? 2 : 1);
  if ((direction != Comparison::kEq && direction != Comparison::kNe) || !IsExactIota(iota) ||
      !IsOnDevice(spread, Opcode::kBroadcast) || !IsOnDevice(*rows, Opcode::kBroadcast) ||
      !scope.IsResident(array)) {
    return nullptr;
  }
  const int64_t axis = places[iota.attrs<IotaAttrs>().dimension];
  const Dims batch = Permute(places, spread.dimensions());
  Instruction* positions = spread.operand(0);
  Box box = Box::Whole(select.shape().dims());
  box.Narrow(axis, nullptr, 0, 1);
  if (batch.empty() || !std::ranges::is_sorted(batch) || Contains(batch, axis) || !box.IsSmall() ||
      Contains(rows->dimensions(), axis) || positions->shape().dims() != Permute(box.dims, batch)) {
    return nullptr;
  }
  ScatterAttrs scatter{.update_window_dims = OtherDims(rank, batch),
                       .scatter_dims_to_operand_dims = {axis},
                       .input_batching_dims = batch,
                       .scatter_indices_batching_dims = Sequence(std::ssize(batch)),
                       .index_vector_dim = std::ssize(batch),
                       .unique_indices = true};
  BoxBuilder b(scope, &select);
  return b.Op(Opcode::kScatter, select.shape(), {array, positions, b.Restrict(rows, box)}, scatter,
              {AddOverwriter(select, select.shape().type())});
}

// The updates of a scatter of whole rows into zeros, with those of each index summed at its first
// occurrence. They then round as they would have.
Instruction* SumRepeats(const Instruction& scatter, Builder& b) {
  const auto& attrs = scatter.attrs<ScatterAttrs>();
  Instruction* indices = scatter.operand(1);
  Instruction* updates = scatter.operand(2);
  const int64_t count = indices->shape().element_count();
  const int64_t rank = updates->shape().rank();
  Dims dims = scatter.shape().dims();
  dims[0] = count;
  if (attrs.scatter_dims_to_operand_dims != Dims{0} || attrs.inserted_window_dims != Dims{0} ||
      !attrs.input_batching_dims.empty() || count > kMaxComparedIndices ||
      count * count > scatter.shape().element_count() ||
      updates->shape().element_count() != Product(dims) ||
      attrs.update_window_dims != OtherDims(rank, Sequence(rank + 1 - std::ssize(dims)))) {
    return nullptr;
  }
  const Shape pairs(ElementType::kS32, {count, count});
  Instruction* flat = b.Reshape(indices, {count});
  Instruction* down = b.Broadcast(flat, pairs.dims(), {0});
  Instruction* is_same = b.Compare(Comparison::kEq, down, b.Broadcast(flat, pairs.dims(), {1}));
  Instruction* own = b.Iota(pairs, 0);
  Instruction* occurrences = b.Select(is_same, b.Iota(pairs, 1), own);
  Instruction* first = b.Reduce(Opcode::kMinimum, occurrences, b.Integer(count), {1});
  ScatterAttrs compact = attrs;
  compact.indices_are_sorted = false;
  const Shape shape(scatter.shape().type(), dims);
  Instruction* zeros = b.Splat(shape, 0);
  Instruction* sums =
      b.Op(Opcode::kScatter, shape, {zeros, b.Reshape(first, indices->shape().dims()), updates},
           compact, scatter.callees());
  return b.Reshape(sums, updates->shape().dims());
}

// `array + scatter(zeros, ...)`: the gradient of a gather.
Instruction* ScatterIntoSum(const Instruction& add, const UpdateScope& scope) {
  for (const int side : {0, 1}) {
    Instruction* array = add.operand(side);
    const Instruction& scatter = *add.operand(1 - side);
    if (!IsOnDevice(scatter, Opcode::kScatter) || !IsPositiveZero(*scatter.operand(0)) ||
        scatter.users().size() != 1 || SimpleCombiner(*scatter.callee()) != Opcode::kAdd ||
        scatter.operand(2)->shape().type() != add.shape().type() ||
        scatter.callee()->root()->shape().type() != add.shape().type() ||
        4 * scatter.operand(2)->shape().byte_size() > add.shape().byte_size() ||
        HasEmptyArray(scatter) || !scope.IsResident(array) ||
        !LacksNegativeZeros(*array, scope.loops())) {
      continue;
    }
    Builder b(&scatter);
    const bool is_exact =
        scatter.attrs<ScatterAttrs>().unique_indices || !IsFloat(add.shape().type());
    Instruction* updates = is_exact ? scatter.operand(2) : SumRepeats(scatter, b);
    if (updates == nullptr) continue;
    return b.Op(Opcode::kScatter, add.shape(), {array, scatter.operand(1), updates},
                scatter.attributes(), scatter.callees());
  }
  return nullptr;
}

// `clear(array, box) + pad(part, box)`: the gradient of taking a part out and putting it back. It
// becomes an update and a sum with +0, which DeferZeroSums can take away.
Instruction* JoinComplements(const Instruction& add, UpdateScope& scope) {
  for (const int side : {0, 1}) {
    Instruction* cleared = add.operand(side);
    const Instruction& padded = *add.operand(1 - side);
    const bool is_pad = padded.Is(Opcode::kPad);
    if ((!is_pad && !padded.Is(Opcode::kDynamicUpdateSlice)) || !IsUpdate(*cleared) ||
        !IsPositiveZero(*padded.operand(is_pad ? 1 : 0)) ||
        !IsPositiveZero(*cleared->operand(cleared->Is(Opcode::kScatter) ? 2 : 1))) {
      continue;
    }
    cleared = ScatterToUpdateSlice(cleared, scope);
    const std::optional<Box> box = Box::Of(*cleared);
    if (!box || box->IsSmall() || box != (is_pad ? PaddedBox(padded) : Box::Of(padded)) ||
        !IsPositiveZero(*cleared->operand(1)) || !scope.IsResident(cleared)) {
      continue;
    }
    BoxBuilder b(scope, &add);
    Instruction* joined = b.Write(cleared->operand(0), padded.operand(is_pad ? 0 : 1), *box);
    return b.Binary(Opcode::kAdd, joined, b.Splat(add.shape(), 0));
  }
  return nullptr;
}

Instruction* Narrow(Instruction& x, UpdateScope& scope) {
  if (x.Is(Opcode::kReduce)) return NarrowSum(x, scope);
  const bool is_sum = x.Is(Opcode::kAdd) || x.Is(Opcode::kSubtract);
  if ((!is_sum && !x.Is(Opcode::kSelect) && !x.Is(Opcode::kMultiply)) ||
      !scope.IsLarge(x.shape()) || !UpdateScope::IsKept(x)) {
    return nullptr;
  }
  for (int64_t i = 0; is_sum && i < x.operand_count(); ++i) {
    Instruction* term = x.operand(i);
    if (term->Is(Opcode::kScatter) && SplatValue(*term->operand(0))) {
      ScatterToUpdateSlice(term, scope);
    }
  }
  if (Instruction* update = NarrowToBox(x, scope)) return update;
  if (x.Is(Opcode::kSelect)) return SelectToScatter(x, scope);
  if (!x.Is(Opcode::kAdd)) return nullptr;
  Instruction* joined = JoinComplements(x, scope);
  return joined != nullptr ? joined : ScatterIntoSum(x, scope);
}

}  // namespace

void NarrowMasks(UpdateScope& scope) {
  for (Instruction* x : scope.computation().PostOrder()) {
    if (x->removed() || !IsOnDevice(*x)) continue;
    if (Instruction* narrow = Narrow(*x, scope)) scope.Replace(x, narrow);
  }
}

}  // namespace ferry
