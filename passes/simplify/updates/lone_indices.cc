#include "ferry/passes/simplify/updates/lone_indices.h"

#include <algorithm>

#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/passes/rewriting/overwrite.h"
#include "ferry/passes/simplify/updates/windows.h"

namespace ferry {
namespace {

// The scalar that went into an index vector, where that can be seen.
Instruction* Component(Instruction* vector, int64_t number, Builder& b) {
  vector = SkipReshapes(vector);
  const int64_t count = vector->shape().element_count();
  if (vector->Is(Opcode::kConstant)) {
    return b.Integer(vector->literal().GetInteger(number), vector->shape().type());
  }
  if (IsOnDevice(*vector, Opcode::kBroadcast) && vector->dimensions().empty()) {
    return vector->operand(0);
  }
  if (IsOnDevice(*vector, Opcode::kConcatenate) && !HasEmptyArray(*vector) &&
      vector->operand_count() == count) {
    return Component(vector->operand(number), 0, b);
  }
  if (count > 1) vector = b.SliceInDim(b.Reshape(vector, {count}), 0, number, number + 1);
  return b.Reshape(vector, {});
}

// A pred that says whether `index` lies between zero and `highest`. Null if it always does.
Instruction* IsWithin(Instruction* index, int64_t highest, const UpdateScope& scope, Builder& b) {
  const std::optional<Progression> values = scope.ValuesOf(*index);
  if (values && std::min(values->first, values->last) >= 0 &&
      std::max(values->first, values->last) <= highest) {
    return nullptr;
  }
  const ElementType type =
      index->shape().type() == ElementType::kS32 ? ElementType::kS32 : ElementType::kS64;
  index = b.Convert(index, type);
  Instruction* from_zero = b.Compare(Comparison::kGe, index, b.Integer(0, type));
  return b.Binary(Opcode::kAnd, from_zero,
                  b.Compare(Comparison::kLe, index, b.Integer(highest, type)));
}

bool HasOneIndex(const Instruction& x, DimSpan indexed_dims, const UpdateScope& scope) {
  return x.shape().is_array() && !HasEmptyArray(x) && scope.IsLarge(x.operand(0)->shape()) &&
         x.operand(1)->shape().element_count() == indexed_dims.size();
}

}  // namespace

Instruction* ScatterToUpdateSlice(Instruction* x, UpdateScope& scope) {
  if (!IsOnDevice(*x, Opcode::kScatter)) return x;
  const auto& scatter = x->attrs<ScatterAttrs>();
  const Dims& indexed = scatter.scatter_dims_to_operand_dims;
  const Computation& combine = *x->callee();
  const std::optional<Opcode> combiner = SimpleCombiner(combine);
  const ElementType type = x->shape().is_array() ? x->shape().type() : ElementType::kPred;
  if (!HasOneIndex(*x, indexed, scope) || (!combiner && !Overwrites(combine)) ||
      x->operand(2)->shape().type() != type || combine.root()->shape().type() != type) {
    return x;
  }
  BoxBuilder b(scope, x);
  Box box = Box::Whole(x->shape().dims());
  auto window_dim = scatter.update_window_dims.begin();
  Instruction* is_within = nullptr;
  for (int64_t dim = 0; dim < box.dims.size(); ++dim) {
    const bool is_unit =
        Contains(scatter.inserted_window_dims, dim) || Contains(scatter.input_batching_dims, dim);
    const int64_t size = is_unit ? 1 : x->operand(2)->shape().dim(*window_dim++);
    const int64_t number = std::ranges::find(indexed, dim) - indexed.begin();
    Instruction* index = number < indexed.size() ? Component(x->operand(1), number, b) : nullptr;
    box.Narrow(dim, index, 0, size);
    if (Instruction* test = index ? IsWithin(index, box.Highest(dim), scope, b) : nullptr) {
      is_within = is_within != nullptr ? b.Binary(Opcode::kAnd, is_within, test) : test;
    }
  }
  Instruction* old = combiner || is_within ? b.Restrict(x->operand(0), box) : nullptr;
  Instruction* update = b.Reshape(x->operand(2), box.sizes);
  if (combiner) update = b.Binary(*combiner, old, update);
  if (is_within != nullptr) update = b.Select(b.Broadcast(is_within, box.sizes), update, old);
  Instruction* written = b.Write(x->operand(0), update, box);
  scope.Replace(x, written);
  return written;
}

Instruction* GatherToSlice(Instruction* x, UpdateScope& scope) {
  if (!IsOnDevice(*x, Opcode::kGather)) return x;
  const auto& gather = x->attrs<GatherAttrs>();
  const Dims& indexed = gather.start_index_map;
  if (!HasOneIndex(*x, indexed, scope)) return x;
  BoxBuilder b(scope, x);
  Box box = Box::Whole(x->operand(0)->shape().dims());
  for (int64_t dim = 0; dim < box.dims.size(); ++dim) {
    const int64_t number = std::ranges::find(indexed, dim) - indexed.begin();
    box.Narrow(dim, number < indexed.size() ? Component(x->operand(1), number, b) : nullptr, 0,
               gather.slice_sizes[dim]);
  }
  Instruction* read = b.Reshape(b.Read(x->operand(0), box), x->shape().dims());
  scope.Replace(x, read);
  return read;
}

}  // namespace ferry
