#include "ferry/passes/analysis/ragged_dots.h"

#include <algorithm>

#include "ferry/ir/ragged_dot.h"

namespace ferry {

std::vector<Split> RaggedDotSplits(const Instruction& op, bool with_partial_sums) {
  const auto& attrs = op.attrs<RaggedDotAttrs>();
  const RaggedDims dims = RaggedDims::Of(op);
  std::vector<Split> splits;
  const auto add = [&](int64_t result, int64_t lhs, int64_t rhs) {
    const auto* in_prefix = std::ranges::find(dims.prefix, lhs);
    const bool has_sizes = op.operand(2)->shape().rank() > 1 && in_prefix != dims.prefix.end();
    splits.push_back({result, {lhs, rhs, has_sizes ? in_prefix - dims.prefix.begin() : kNoAxis}});
  };
  int64_t axis = dims.kind == RaggedKind::kContraction ? 1 : 0;
  for (size_t i = 0; i < attrs.lhs_batch.size(); ++i) {
    add(axis++, attrs.lhs_batch[i], attrs.rhs_batch[i]);
  }
  for (const int64_t free : dims.lhs_free) add(axis++, free, kNoAxis);
  for (const int64_t free : dims.rhs_free) add(axis++, kNoAxis, free);
  for (size_t i = 0; with_partial_sums && i < attrs.lhs_contracting.size(); ++i) {
    add(kNoAxis, attrs.lhs_contracting[i], attrs.rhs_contracting[i]);
  }
  return splits;
}

}  // namespace ferry
