#include "ferry/support/range_max_tree.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace ferry {

RangeMaxTree::RangeMaxTree(const std::vector<int64_t>& values)
    : leaves_(static_cast<int64_t>(std::bit_ceil(values.size()))),
      max_(2 * leaves_),
      added_(2 * leaves_) {
  std::ranges::copy(values, max_.begin() + leaves_);
  for (int64_t i = leaves_ - 1; i > 0; --i) max_[i] = std::max(max_[2 * i], max_[2 * i + 1]);
}

void RangeMaxTree::Add(Node node, int64_t begin, int64_t end, int64_t amount) {
  if (std::max(begin, node.begin) >= std::min(end, node.end)) return;
  if (begin <= node.begin && node.end <= end) {
    max_[node.index] += amount;
    added_[node.index] += amount;
    return;
  }
  Add(node.left(), begin, end, amount);
  Add(node.right(), begin, end, amount);
  max_[node.index] = added_[node.index] + std::max(max_[2 * node.index], max_[2 * node.index + 1]);
}

int64_t RangeMaxTree::Max(Node node, int64_t begin, int64_t end) const {
  if (end <= node.begin || node.end <= begin) return std::numeric_limits<int64_t>::min() / 2;
  if (begin <= node.begin && node.end <= end) return max_[node.index];
  return added_[node.index] + std::max(Max(node.left(), begin, end), Max(node.right(), begin, end));
}

}  // namespace ferry
