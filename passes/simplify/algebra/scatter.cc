// A scatter of one element into each row of a constant, as in the gradient of a loss's label.
#include <algorithm>
#include <limits>

#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {

// As a comparison with an iota, it fuses into its users and never exists in memory.
Instruction* SimplifyScatter(Instruction& x, Builder& b) {
  if (!x.Is(Opcode::kScatter) || !SplatValue(*x.operand(0))) return nullptr;
  const auto& scatter = x.attrs<ScatterAttrs>();
  const Dims& dims = x.shape().dims();
  const Dims& rows = scatter.input_batching_dims;
  const std::optional<Opcode> combiner = SimpleCombiner(*x.callee());
  const Dims row_sizes = Permute(dims, rows);
  if (!combiner || IsComplex(x.shape().type()) || rows.size() + 1 != dims.size() ||
      scatter.scatter_dims_to_operand_dims.size() != 1 || !std::ranges::is_sorted(rows) ||
      !std::ranges::is_sorted(scatter.scatter_indices_batching_dims) ||
      x.operand(1)->shape().element_count() != Product(row_sizes) ||
      x.operand(2)->shape().element_count() != Product(row_sizes) ||
      x.operand(2)->shape().type() != x.shape().type()) {
    return nullptr;
  }
  const int64_t axis = scatter.scatter_dims_to_operand_dims[0];
  const bool is_narrow = x.operand(1)->shape().type() == ElementType::kS32 &&
                         dims[axis] <= std::numeric_limits<int32_t>::max();
  const ElementType type = is_narrow ? ElementType::kS32 : ElementType::kS64;
  const auto spread = [&](Instruction* each) {
    return b.Broadcast(b.Reshape(each, row_sizes), dims, rows);
  };
  Instruction* is_hit = b.Compare(Comparison::kEq, b.Iota(Shape(type, dims), axis),
                                  spread(b.Convert(x.operand(1), type)));
  return b.Select(is_hit, b.Binary(*combiner, x.operand(0), spread(x.operand(2))), x.operand(0));
}

}  // namespace ferry
