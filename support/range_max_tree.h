#pragma once

#include <cstdint>
#include <vector>

namespace ferry {

// Non-negative numbers, with addition to a half-open range and the maximum of one in log time.
class RangeMaxTree {
 public:
  explicit RangeMaxTree(const std::vector<int64_t>& values);

  void Add(int64_t begin, int64_t end, int64_t amount) { Add({1, 0, leaves_}, begin, end, amount); }
  // Zero for an empty range.
  int64_t Max(int64_t begin, int64_t end) const {
    return begin < end ? Max({1, 0, leaves_}, begin, end) : 0;
  }

 private:
  struct Node {
    int64_t index;
    int64_t begin;
    int64_t end;

    Node left() const { return {2 * index, begin, (begin + end) / 2}; }
    Node right() const { return {2 * index + 1, (begin + end) / 2, end}; }
  };

  void Add(Node node, int64_t begin, int64_t end, int64_t amount);
  int64_t Max(Node node, int64_t begin, int64_t end) const;

  int64_t leaves_;
  std::vector<int64_t> max_;    // Of a node's range, without what its ancestors add.
  std::vector<int64_t> added_;  // To all of a node's range.
};

}  // namespace ferry
